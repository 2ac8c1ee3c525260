#include "lib/convert/export/protobuf.h"
#include "tests/unit/unit.h"

TEST(numbers_strings_and_messages) {
        static const char expected[] = "\x1a\x03\x08\x96\x01\x12\x07testing";
        ptd_protobuf message = { 0 };

        ptd_protobuf_begin(&message, 3);
        ptd_protobuf_number(&message, 1, 150);
        ptd_protobuf_end(&message);
        ptd_protobuf_string(&message, 2, "testing");
        CHECK_EQUAL(message.size, sizeof(expected) - 1);
        CHECK(memcmp(message.bytes, expected, sizeof(expected) - 1) == 0);
}

TEST(a_long_string_is_cut_between_characters) {
        char text[2 * PTD_PROTOBUF_MAX_STRING] = { 0 };
        ptd_protobuf message = { 0 };

        memset(text, 'a', sizeof(text) - 1);
        text[PTD_PROTOBUF_MAX_STRING - 1] = '\xc3';
        text[PTD_PROTOBUF_MAX_STRING] = '\xa9';
        ptd_protobuf_begin(&message, 1);
        ptd_protobuf_string(&message, 2, text);
        ptd_protobuf_end(&message);

        /* A message of 4098 bytes that holds a string of 4095. */
        CHECK(memcmp(message.bytes,
                     "\x0a\x82\x20\x12\xff\x1f"
                     "aa",
                     8) == 0);
        CHECK_EQUAL(message.size, 3 + 4098);
        CHECK_EQUAL(message.bytes[message.size - 1], 'a');
}
