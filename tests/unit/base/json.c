#include "lib/base/json.h"
#include "tests/unit/unit.h"

TEST(numbers_keep_all_64_bits) {
        PTD_AUTO(yajl_tree_freep) yajl_val tree = NULL;

        REQUIRE(ptd_json_parse("\xef\xbb\xbf{\"a\": 18446744041015200657,\r\n\"b\": \"0xFFFFFFFF81000000\","
                               "\"c\": -1, \"d\": 1.5, \"e\": null, \"f\": 6.00}",
                               &tree, NULL) == 0);
        CHECK_EQUAL(ptd_json_get_u64(tree, "a", 0), UINT64_C(18446744041015200657));
        CHECK_EQUAL(ptd_json_get_u64(tree, "b", 0), UINT64_C(0xffffffff81000000));
        CHECK_EQUAL(ptd_json_get_u64(tree, "c", 7), 7);
        CHECK_EQUAL(ptd_json_get_u64(tree, "d", 7), 7);
        CHECK(!ptd_json_get(tree, "e"));
        CHECK_EQUAL(ptd_json_get_u64(tree, "f", 0), 6);
}

TEST(deep_nesting_is_refused_before_a_tree_is_built) {
        static char text[1000001];
        yajl_val tree = NULL;
        ptd_error err;

        memset(text, '[', sizeof(text) / 2);
        memset(text + sizeof(text) / 2, ']', sizeof(text) / 2);
        CHECK_EQUAL(ptd_json_parse(text, &tree, &err), -EBADMSG);
        CHECK_CONTAINS(err.message, "64 levels");
}

TEST(a_syntax_error_names_its_line) {
        yajl_val tree = NULL;
        ptd_error err;

        CHECK_EQUAL(ptd_json_parse("{\n\"a\": 1,\n}", &tree, &err), -EBADMSG);
        CHECK_CONTAINS(err.message, "line 3");
}

TEST(any_bytes_make_valid_json) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);
        const char *text = NULL;

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "name", "\033\xff");
        ptd_json_string(json, "absent", NULL);
        ptd_json_u64(json, "big", UINT64_MAX);
        ptd_json_double(json, "share", 0.1);
        ptd_json_end_object(json);
        CHECK_EQUAL(ptd_json_text(json, &text, NULL), 0);
        CHECK_STRING(text, "{\"name\":\"\\u001B\\\\xff\",\"big\":18446744073709551615,\"share\":0.1}");
}
