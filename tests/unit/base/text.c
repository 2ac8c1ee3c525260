#include "lib/base/text.h"
#include "lib/base/error.h"
#include "tests/unit/unit.h"

TEST(names_cannot_steer_a_terminal) {
        CHECK_STRING(PTD_ESCAPED("a\033[2Jb\n"), "a\\x1b[2Jb\\x0a");
        CHECK_STRING(PTD_ESCAPED("\xc2\x9b"), "\\xc2\\x9b");
        CHECK_STRING(PTD_ESCAPED("\xe2\x80\xae"), "\\xe2\\x80\\xae");
        CHECK_STRING(PTD_ESCAPED("caf\xc3\xa9 \xf0\x9f\x90\x9b"), "caf\xc3\xa9 \xf0\x9f\x90\x9b");
}

TEST(invalid_utf8_is_spelled_out) {
        PTD_AUTO(ptd_freep)
        char *valid = ptd_valid_utf8("\n\xff \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82");

        CHECK_STRING(valid, "\n\\xff \\xc0\\xaf \\xed\\xa0\\x80 \\xf4\\x90\\x80\\x80 \\xe2\\x82");
}

TEST(a_cut_leaves_whole_characters) {
        char buffer[5];

        CHECK_STRING(ptd_escape_into(buffer, sizeof(buffer), "abc\xc3\xa9"), "abc");
        CHECK_STRING(ptd_escape_into(buffer, sizeof(buffer), "a\033"), "a");
}

TEST(messages_are_escaped_and_may_quote_themselves) {
        ptd_error err;

        CHECK_EQUAL(ptd_error_set(&err, -ENOENT, "%s: %m", "a\nb"), -ENOENT);
        CHECK_EQUAL(ptd_error_set(&err, -EIO, "Failed (%s)", err.message), -EIO);
        CHECK_STRING(err.message, "Failed (a\\x0ab: No such file or directory)");
}
