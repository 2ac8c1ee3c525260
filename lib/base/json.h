/* JSON through yajl, with its traps closed: unbounded depth, 63-bit integers and invalid UTF-8. */
#pragma once

#include <yajl/yajl_gen.h>
#include <yajl/yajl_tree.h>

#include "lib/base/error.h"

#define PTD_JSON_MAX_DEPTH 64

PTD_DEFINE_CLEANUP(struct yajl_val_s, yajl_tree_free)

/* Parses NUL-terminated text, which may start with a BOM. Free the tree with yajl_tree_free(). */
int ptd_json_parse(const char *text, yajl_val *ret, ptd_error *err);

/* A tree of its own, for a part of another. NULL gives NULL. */
int ptd_json_copy(yajl_val value, yajl_val *ret);

/* An object's member; NULL if it is absent or null, or if object is NULL or no object. */
yajl_val ptd_json_get(yajl_val object, const char *key);
/* NULL unless the member is a string. */
const char *ptd_json_get_string(yajl_val object, const char *key);
/* fallback unless the member is what ptd_json_to_u64() takes. */
uint64_t ptd_json_get_u64(yajl_val object, const char *key, uint64_t fallback);
bool ptd_json_get_bool(yajl_val object, const char *key);
/* Takes a whole number up to 2^64-1, also as a decimal or hexadecimal string. */
int ptd_json_to_u64(yajl_val value, uint64_t *ret);

/* Visits an array's elements. Does nothing if array is NULL or no array. */
#define PTD_JSON_FOREACH(element, list)                                                                     \
        for (yajl_val list_##element = (list), element = NULL,                                              \
                      *at_##element = ptd_json_elements(list_##element);                                    \
             at_##element && at_##element < list_##element->u.array.values + list_##element->u.array.len && \
             (element = *at_##element);                                                                     \
             at_##element++)

static inline yajl_val *ptd_json_elements(yajl_val list) {
        return YAJL_IS_ARRAY(list) ? list->u.array.values : NULL;
}

/* A writer remembers its first failure and reports it at the end, so single calls need no check. */
typedef struct ptd_json ptd_json;

/* Writes to file or, if that is NULL, into memory. Returns NULL if memory is short; every function below
 * accepts that, and ptd_json_finish() then reports it. */
ptd_json *ptd_json_new(FILE *file, bool pretty);
void ptd_json_free(ptd_json *json);
PTD_DEFINE_CLEANUP(ptd_json, ptd_json_free)

/* Ends a document; on a file, with a newline, after which the next document may follow. */
int ptd_json_finish(ptd_json *json);
/* Ends a document in memory. The text is NUL-terminated and belongs to the writer. */
int ptd_json_text(ptd_json *json, const char **ret, size_t *ret_size);

/* key names the member inside an object, and is NULL elsewhere. */
void ptd_json_begin_object(ptd_json *json, const char *key);
void ptd_json_end_object(ptd_json *json);
void ptd_json_begin_array(ptd_json *json, const char *key);
void ptd_json_end_array(ptd_json *json);
/* Any bytes will do. A NULL value leaves a member out, and is null in an array. */
void ptd_json_string(ptd_json *json, const char *key, const char *value);
void ptd_json_u64(ptd_json *json, const char *key, uint64_t value);
void ptd_json_i64(ptd_json *json, const char *key, int64_t value);
void ptd_json_double(ptd_json *json, const char *key, double value);
void ptd_json_bool(ptd_json *json, const char *key, bool value);
void ptd_json_null(ptd_json *json, const char *key);
/* As strings, for values that parsers would round: "0x00007f...", and decimal for clock readings. */
void ptd_json_address(ptd_json *json, const char *key, uint64_t value);
void ptd_json_decimal(ptd_json *json, const char *key, uint64_t value);
/* A parsed tree. */
void ptd_json_value(ptd_json *json, const char *key, yajl_val value);
