#include "lib/convert/export/protobuf.h"

enum {
        WIRE_VARINT = 0,
        WIRE_FIXED64 = 1,
        WIRE_LENGTH_PREFIXED = 2,
};

static void put_varint(ptd_protobuf *message, uint64_t value) {
        for (; value >= 0x80; value >>= 7)
                message->bytes[message->size++] = value | 0x80;
        message->bytes[message->size++] = value;
}

void ptd_protobuf_number(ptd_protobuf *message, uint32_t field, uint64_t value) {
        put_varint(message, field << 3 | WIRE_VARINT);
        put_varint(message, value);
}

void ptd_protobuf_fixed64(ptd_protobuf *message, uint32_t field, uint64_t value) {
        put_varint(message, field << 3 | WIRE_FIXED64);
        memcpy(message->bytes + message->size, &value, sizeof(value));
        message->size += sizeof(value);
}

void ptd_protobuf_string(ptd_protobuf *message, uint32_t field, const char *text) {
        size_t length = strnlen(text, PTD_PROTOBUF_MAX_STRING);

        while ((text[length] & 0xc0) == 0x80)
                length--;
        put_varint(message, field << 3 | WIRE_LENGTH_PREFIXED);
        put_varint(message, length);
        memcpy(message->bytes + message->size, text, length);
        message->size += length;
}

/* Most lengths take one byte, so that is what is left free. None takes more than two. */
void ptd_protobuf_begin(ptd_protobuf *message, uint32_t field) {
        put_varint(message, field << 3 | WIRE_LENGTH_PREFIXED);
        message->starts[message->depth++] = ++message->size;
}

void ptd_protobuf_end(ptd_protobuf *message) {
        size_t start = message->starts[--message->depth], length = message->size - start;

        if (length >= 0x80)
                memmove(message->bytes + start + 1, message->bytes + start, length);
        message->size = start - 1;
        put_varint(message, length);
        message->size += length;
}

void ptd_protobuf_flush(ptd_protobuf *message, FILE *file) {
        while (message->depth > 0)
                ptd_protobuf_end(message);
        fwrite_unlocked(message->bytes, 1, message->size, file);
        message->size = 0;
}
