#include "lib/convert/export/protobuf.h"

void ptd_protobuf_fixed64(ptd_protobuf *message, uint32_t field, uint64_t value) {
        ptd_protobuf_varint(message, field << 3 | PTD_WIRE_FIXED64);
        memcpy(message->bytes + message->size, &value, sizeof(value));
        message->size += sizeof(value);
}

void ptd_protobuf_string(ptd_protobuf *message, uint32_t field, const char *text) {
        size_t length = strnlen(text, PTD_PROTOBUF_MAX_STRING);

        while ((text[length] & 0xc0) == 0x80)
                length--;
        ptd_protobuf_varint(message, field << 3 | PTD_WIRE_LENGTH_PREFIXED);
        ptd_protobuf_varint(message, length);
        memcpy(message->bytes + message->size, text, length);
        message->size += length;
}

void ptd_protobuf_end_long(ptd_protobuf *message, size_t start) {
        size_t length = message->size - start;

        memmove(message->bytes + start + 1, message->bytes + start, length);
        message->size = start - 1;
        ptd_protobuf_varint(message, length);
        message->size += length;
}

void ptd_protobuf_drain(ptd_protobuf *message, FILE *file) {
        fwrite(message->bytes, 1, PTD_EXCHANGE(message->size, 0), file);
}
