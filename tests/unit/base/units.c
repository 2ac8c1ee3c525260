#include "lib/base/units.h"
#include "tests/unit/unit.h"

static int64_t parse(int (*parser)(const char *text, uint64_t *ret), const char *text) {
        uint64_t value = 0;

        return parser(text, &value) ?: (int64_t) value;
}

TEST(sizes_are_read_as_typed) {
        static const char *const four_mib[] = { "4194304", "4M",    "4m",       "4 MiB",
                                                " 4MB\r",  "4096k", "0x400000", "4.0 mib" };

        for (size_t i = 0; i < PTD_ELEMENTS(four_mib); i++)
                CHECK_EQUAL(parse(ptd_parse_size, four_mib[i]), 4 * PTD_MIB);
        CHECK_EQUAL(parse(ptd_parse_size, "1.5G"), 1536 * PTD_MIB);
        CHECK_EQUAL(parse(ptd_parse_size, "010"), 10);
}

TEST(unclear_sizes_are_refused) {
        static const char *const bad[] = { "", "M", "-4M", "4,096", "4.096", "4 M B", "4X", "0x", "1e6" };

        for (size_t i = 0; i < PTD_ELEMENTS(bad); i++)
                CHECK_EQUAL(parse(ptd_parse_size, bad[i]), -EINVAL);
        CHECK_EQUAL(parse(ptd_parse_size, "17179869184G"), -ERANGE);
        CHECK_EQUAL(parse(ptd_parse_u64, "18446744073709551616"), -ERANGE);
}

TEST(durations_need_a_unit) {
        CHECK_EQUAL(parse(ptd_parse_duration, "1.5 ms"), 1500000);
        CHECK_EQUAL(parse(ptd_parse_duration, "81.000000001s"), 81000000001);
        CHECK_EQUAL(parse(ptd_parse_duration, "2 Days"), 172800 * PTD_NS_PER_SEC);
        CHECK_EQUAL(parse(ptd_parse_duration, "0"), 0);
        CHECK_EQUAL(parse(ptd_parse_duration, "5"), -EINVAL);
}

TEST(truth_values) {
        bool value = false;

        CHECK(ptd_parse_bool(" Yes\r", &value) == 0 && value);
        CHECK(ptd_parse_bool("OFF", &value) == 0 && !value);
        CHECK_EQUAL(ptd_parse_bool("maybe", &value), -EINVAL);
}

TEST(quantities_are_shown_briefly) {
        CHECK_STRING(ptd_format_size(1023).text, "1023 B");
        CHECK_STRING(ptd_format_size(4 * PTD_MIB).text, "4 MiB");
        CHECK_STRING(ptd_format_size(1536 * PTD_MIB).text, "1.5 GiB");
        CHECK_STRING(ptd_format_duration(870).text, "870 ns");
        CHECK_STRING(ptd_format_duration(1250000).text, "1.25 ms");
        CHECK_STRING(ptd_format_clock(81000250000).text, "81.000250000");
        CHECK_STRING(ptd_format_count(100).text, "100");
        CHECK_STRING(ptd_format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}
