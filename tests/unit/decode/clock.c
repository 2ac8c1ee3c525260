#include "lib/bundle/clock.h"

#include "tests/unit/decode/made.h"

TEST(counts_mtc_periods_from_the_tma) {
        /* 2.4 GHz over a 25 MHz crystal would be whole; this ratio is not. */
        ptd_bundle bundle = {
                .timing = { .mtc_period = 3, .tsc_ctc_numerator = 250, .tsc_ctc_denominator = 3 }
        };
        ptd_timing timing = ptd_timing_of(&bundle, 0);
        ptd_packet_clock clock = ptd_clock_start(&timing);

        CHECK(!ptd_clock_mtc(&clock, 1));
        ptd_clock_tsc(&clock, 1000000);
        ptd_clock_tma(&clock, (254 * 8 + 3) | 50 << 24);
        CHECK(ptd_clock_mtc(&clock, 1));
        CHECK_EQUAL(clock.reading, 1000000 - 50 - 250 + 2000);
        CHECK_EQUAL(clock.deadline, clock.reading + 666);
}

TEST(completes_a_tsc_from_the_reference) {
        ptd_timing timing = { .reference_tsc = (UINT64_C(3) << 56) + 5 };

        CHECK_EQUAL(ptd_timing_whole_tsc(&timing, 2), (UINT64_C(3) << 56) + 2);
        CHECK_EQUAL(ptd_timing_whole_tsc(&timing, (UINT64_C(1) << 56) - 2), (UINT64_C(3) << 56) - 2);
}

/* The times of the instructions, as text. */
static const char *times_of(const char *packets) {
        static char text[256];
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_thread_bundle(packets);
        ptd_trace *trace = made_open(bundle, (ptd_trace_options){});
        made_items all = made_scan(ptd_trace_thread(trace, 0), (ptd_scan_options){ .level = PTD_SCAN_ALL });
        size_t length = 0;

        PTD_FOREACH(item, all.items, all.count)
                if (item->kind == PTD_ITEM_INSTRUCTION)
                        length += snprintf(text + length, sizeof(text) - length, " %u",
                                           (unsigned) item->time_ns);
        free(all.items);
        made_close(trace);
        return text + 1;
}

TEST(spreads_time_over_the_instructions) {
        CHECK_STRING(times_of("sync:1000 pge:1000 mtc:1100 tnt:N mtc:1200 tnt:T"), "1000 1050 1100 1200");
        /* Time in the kernel falls between two instructions. */
        CHECK_STRING(times_of("sync:1000 pge:1012 tip:100b pgd mtc:1100 mtc:5000 pge:100b pgd"),
                     "1000 1050 5000");
        /* The core runs at half the nominal rate. */
        CHECK_STRING(times_of("sync:1000 pge:1000 cyc:10 tnt:N cyc:5 tnt:T"), "1000 1010 1020 1030");
}

TEST(goes_on_when_the_clock_jumps_back) {
        static const char packets[] = "sync:1000 pge:100b pgd sync:9000 pge:100b pgd sync:5000 pge:100b pgd";

        CHECK_TIMELINE(packets, "100b off 100b off clockJumpedBack 100b off");
        CHECK_STRING(times_of(packets), "1000 5000 5000");
        CHECK_TIMELINE("sync:9000 pge:1012 tsc:500 tip:100b pgd", "1012 100b off clockJumpedBack");
}
