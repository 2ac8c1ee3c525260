/* Tables that map a JSON object's members, or a configuration section's settings, onto a struct. */
#pragma once

#include <stddef.h>

#include "lib/base/json.h"

/* A number that was not given, where 0 means something. */
#define PTD_UNSET UINT64_MAX

typedef enum ptd_field_type {
        PTD_FIELD_BOOL,     /* bool */
        PTD_FIELD_NUMBER,   /* uint64_t */
        PTD_FIELD_SIZE,     /* uint64_t, in bytes */
        PTD_FIELD_DURATION, /* uint64_t, in nanoseconds */
        PTD_FIELD_STRING,   /* char *, for the struct's owner to free */
        PTD_FIELD_OBJECT,   /* yajl_val, borrowed */
        PTD_FIELD_ARRAY,    /* yajl_val, borrowed */
} ptd_field_type;

/* A table ends with a zeroed field. */
typedef struct ptd_field {
        const char *key;     /* in JSON, or NULL */
        const char *setting; /* in the configuration, or NULL */
        size_t offset;
        ptd_field_type type;
        bool positive; /* 0 is refused */
} ptd_field;

#define PTD_FOREACH_FIELD(field, table) \
        for (const ptd_field *field = (table); field->key || field->setting; field++)

/* What in a request breaks the interface. */
typedef struct ptd_violation {
        const char *parameter; /* borrowed from the request or static */
        ptd_error error;
} ptd_violation;

#define ptd_violation_set(violation, name, ...) \
        ((violation)->parameter = (name), ptd_error_set(&(violation)->error, -EINVAL, __VA_ARGS__))

/* Refuses unknown members and wrong types. object may be NULL, and a null member counts as absent. */
int ptd_fields_read(const ptd_field *table, yajl_val object, void *target, ptd_violation *violation);
/* Leaves out what is not set. */
void ptd_fields_write(const ptd_field *table, const void *source, ptd_json *json);
/* Objects and arrays do not count. */
bool ptd_fields_equal(const ptd_field *table, const void *a, const void *b);

/* Compares as people type: letter case, blanks, - and _ do not count. */
bool ptd_words_match(const char *a, const char *b);

const ptd_field *ptd_fields_find_setting(const ptd_field *table, const char *setting);
int ptd_field_parse(const ptd_field *field, const char *text, void *target, ptd_error *err);
/* As "setting = value" lines that parse to the same values. */
void ptd_fields_print(const ptd_field *table, const void *source, FILE *file);
