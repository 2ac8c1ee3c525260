/* Builds a small protobuf message in place. */
#pragma once

#include "lib/base/macro.h"

/* Longer strings are cut, between characters. */
#define PTD_PROTOBUF_MAX_STRING 4096

/* It has room for a few strings, a few dozen numbers and four levels of nesting; the caller keeps to that.
 */
typedef struct ptd_protobuf {
        size_t size, depth;
        size_t starts[4]; /* of the contents of the open messages */
        uint8_t bytes[4 * PTD_PROTOBUF_MAX_STRING - 1];
} ptd_protobuf;

void ptd_protobuf_number(ptd_protobuf *message, uint32_t field, uint64_t value);
void ptd_protobuf_fixed64(ptd_protobuf *message, uint32_t field, uint64_t value);
/* text is UTF-8. */
void ptd_protobuf_string(ptd_protobuf *message, uint32_t field, const char *text);
void ptd_protobuf_begin(ptd_protobuf *message, uint32_t field);
void ptd_protobuf_end(ptd_protobuf *message);

/* Ends the open messages, writes the whole and empties it. */
void ptd_protobuf_flush(ptd_protobuf *message, FILE *file);
