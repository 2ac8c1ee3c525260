/* Which key of the description holds which field of the model. The reader, the writer and the schema all
 * follow these tables. */
#pragma once

#include "lib/bundle/bundle.h"

typedef enum field_type {
        FIELD_NUMBER,  /* uint64_t */
        FIELD_ID,      /* int64_t; below 1 is unknown */
        FIELD_ADDRESS, /* uint64_t, as a hexadecimal string */
        FIELD_CLOCK,   /* uint64_t, as a decimal string */
        FIELD_BOOL,
        FIELD_STRING,
        FIELD_TRIGGER_KIND, /* of a ptd_trigger_record, by name */
        FIELD_OBJECT,       /* its members' offsets start at this field's */
        FIELD_ARRAY,
        /* More keys for the items of an array that LLDB's part has already listed. An item is found by its
         * first member. */
        FIELD_SUPPLEMENT,
} field_type;

typedef enum field_presence {
        FIELD_OPTIONAL, /* left out when zero */
        FIELD_WRITTEN,  /* always written, but not demanded */
        FIELD_REQUIRED,
} field_presence;

/* A table ends with { 0 }. An array of plain values has one member, whose key is "". */
typedef struct field {
        const char *key;
        field_type type;
        field_presence presence;
        size_t offset;
        const char *help;
        uint64_t max; /* 0 for any */
        const struct field *members;
        size_t count_offset, item_size;
} field;

/* All of the description but "type", and all of "ptd" but "version". */
extern const field ptd_lldb_fields[];
extern const field ptd_own_fields[];

/* The values of "type", by ptd_bundle_type. */
extern const char *const ptd_bundle_type_names[2];

#define FIELD_AT(type, object, offset) ((type *) ((char *) (object) + (offset)))

static inline bool field_is_plain(const field *members) {
        return members->key[0] == '\0';
}
