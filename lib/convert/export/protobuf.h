/* Builds small protobuf messages in place, and writes them out many at a time. */
#pragma once

#include "lib/base/macro.h"

/* Longer strings are cut, between characters. */
#define PTD_PROTOBUF_MAX_STRING 4096
#define PTD_PROTOBUF_BATCH_BYTES 32768

/* A message has room for a few strings, a few dozen numbers and four levels of nesting; the caller keeps to
 * that. */
typedef struct ptd_protobuf {
        size_t size, depth;
        size_t starts[4]; /* of the contents of the open messages */
        uint8_t bytes[PTD_PROTOBUF_BATCH_BYTES + 4 * PTD_PROTOBUF_MAX_STRING - 1];
} ptd_protobuf;

enum {
        PTD_WIRE_VARINT = 0,
        PTD_WIRE_FIXED64 = 1,
        PTD_WIRE_LENGTH_PREFIXED = 2,
};

/* What is inline runs for every call, and mostly with constants. */
static inline void ptd_protobuf_varint(ptd_protobuf *message, uint64_t value) {
        size_t size = message->size;

        for (; value >= 0x80; value >>= 7)
                message->bytes[size++] = value | 0x80;
        message->bytes[size] = value;
        message->size = size + 1;
}

#define PTD_VARINT_MAX(bytes) ((UINT64_C(1) << 7 * (bytes)) - 1)

/* Writes so many bytes of a varint, however small it is. */
static inline void ptd_varint_fill(uint8_t *out, size_t bytes, uint64_t value, bool goes_on) {
#pragma GCC unroll 4
        for (size_t i = 0; i < bytes; i++)
                out[i] = (value >> 7 * i & 0x7f) | (goes_on || i + 1 < bytes) << 7;
}

static inline void ptd_protobuf_number(ptd_protobuf *message, uint32_t field, uint64_t value) {
        ptd_protobuf_varint(message, field << 3 | PTD_WIRE_VARINT);
        ptd_protobuf_varint(message, value);
}

void ptd_protobuf_fixed64(ptd_protobuf *message, uint32_t field, uint64_t value);
/* text is UTF-8. */
void ptd_protobuf_string(ptd_protobuf *message, uint32_t field, const char *text);

/* Most lengths take one byte, so that is what is left free. None takes more than two. */
static inline void ptd_protobuf_begin(ptd_protobuf *message, uint32_t field) {
        ptd_protobuf_varint(message, field << 3 | PTD_WIRE_LENGTH_PREFIXED);
        message->starts[message->depth++] = ++message->size;
}

void ptd_protobuf_end_long(ptd_protobuf *message, size_t start);

static inline void ptd_protobuf_end(ptd_protobuf *message) {
        size_t start = message->starts[--message->depth], length = message->size - start;

        if (PTD_LIKELY(length < 0x80))
                message->bytes[start - 1] = length;
        else
                ptd_protobuf_end_long(message, start);
}

/* Writes all messages, of which none may be open. */
void ptd_protobuf_drain(ptd_protobuf *message, FILE *file);

static inline void ptd_protobuf_close(ptd_protobuf *message) {
        while (message->depth > 0)
                ptd_protobuf_end(message);
}

/* Ends the open messages. They are written once there are enough. */
static inline void ptd_protobuf_flush(ptd_protobuf *message, FILE *file) {
        ptd_protobuf_close(message);
        if (message->size >= PTD_PROTOBUF_BATCH_BYTES)
                ptd_protobuf_drain(message, file);
}
