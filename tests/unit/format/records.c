#include "lib/format/records.h"
#include "lib/format/tsc.h"
#include "tests/unit/unit.h"

TEST(switches_are_repaired_for_lldb) {
        const ptd_switch given[] = {
                { .time_ns = 100, .pid = 7, .tid = 8 },
                { .time_ns = 100, .pid = -1, .tid = -1, .out = true, .preempted = true },
                { .time_ns = 101, .pid = 7, .tid = 9 },
                { .time_ns = 50, .pid = 7, .tid = 9, .out = true },
        };
        PTD_AUTO(ptd_blob_clear) ptd_blob blob = { 0 };
        PTD_AUTO(ptd_freep) ptd_switch *found = NULL;
        size_t count = 0;

        REQUIRE(ptd_switches_encode(given, PTD_ELEMENTS(given), &blob) == 0);
        CHECK_EQUAL(blob.size, 4 * 32);
        REQUIRE(ptd_switches_parse(&blob, &found, &count) == 0 && count == 4);
        CHECK(found[1].pid == 7 && found[1].tid == 8 && found[1].out && found[1].preempted);
        CHECK(found[0].time_ns < found[1].time_ns && found[1].time_ns < found[2].time_ns);
        CHECK_EQUAL(found[3].time_ns, 50);
}

TEST(samples_stay_inside_their_record) {
        /* Another record; a sample that claims 99 frames and has a marker and one frame; a cut record. */
        const uint64_t words[] = { 8ULL << 48 | 2, 56ULL << 48 | 9, 0x1000,         8ULL << 32 | 7, 55, 99,
                                   -512,           0x1000,          64ULL << 48 | 9 };
        ptd_blob blob = { .storage = PTD_BLOB_BORROWED,
                          .data = (const uint8_t *) words,
                          .size = sizeof(words) };
        ptd_sample sample;
        size_t offset = 0;

        REQUIRE(ptd_samples_next(&blob, &offset, &sample));
        CHECK(sample.pid == 7 && sample.tid == 8 && sample.time_ns == 55);
        CHECK(sample.n_frames == 1 && sample.frames[0] == 0x1000);
        CHECK(!ptd_samples_next(&blob, &offset, &sample));
}

TEST(time_converts_when_zero_is_above_2_to_the_63) {
        /* Half a nanosecond per tick, from ten seconds before the TSC's zero. */
        ptd_tsc_conversion conversion = { .mult = 1 << 30, .shift = 31, .zero = -UINT64_C(10000000000) };

        CHECK_EQUAL(ptd_tsc_to_ns(&conversion, 30000000000), 5000000000);
        CHECK_EQUAL(ptd_ns_to_tsc(&conversion, 5000000000), 30000000000);
}
