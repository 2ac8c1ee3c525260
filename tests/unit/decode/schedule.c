#include "tests/unit/decode/made.h"

/* Threads 10 and 11 of one process, and 20 of another that runs the same program. */
static ptd_bundle *three_threads(void) {
        ptd_bundle *bundle = made_bundle();

        made_task(made_program(bundle, 10), 11);
        made_program(bundle, 20);
        return bundle;
}

#define THREE_THREADS(name) PTD_AUTO(ptd_bundle_freep) ptd_bundle *name = three_threads()

TEST(gives_each_stretch_to_its_thread) {
        THREE_THREADS(b);

        /* Tracing starts before the first switch-in is stamped. */
        made_cpu(b,
                 "sync:990 mtc:1000 mtc:1100 pge:100b pgd mtc:1200 mtc:1500 pge:1012 tip:100b pgd mtc:1600",
                 "+10@1010 -10@1300 +11@1350 -11@1700");
        CHECK_STRING(made_timeline(b, 10), "cpu0 100b off");
        CHECK_STRING(made_timeline(b, 11), "cpu0 1012 100b off");
        CHECK_STRING(made_timeline(b, 20), "");
}

TEST(never_guesses_between_two_threads) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 mtc:1100 pge:100b pgd mtc:1200", "+10@900 -10@1140 +11@1150 -11@1700");
        CHECK_STRING(made_timeline(b, 10), "cpu0 unattributed@0");
        CHECK_STRING(made_timeline(b, 11), "cpu0 unattributed@0");
        CHECK_EQUAL(made_stats(b).unattributed_stretches, 1);
}

TEST(a_tick_within_the_stretch_decides) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 mtc:1100 pge:100b mtc:1200 pgd", "+10@900 -10@1140 +11@1150 -11@1700");
        CHECK_STRING(made_timeline(b, 11), "cpu0 100b off");
}

TEST(an_address_that_only_one_has_mapped_decides) {
        THREE_THREADS(b);

        made_mapping(b, &b->processes[1], 0x2000, "\x0f\x05", 2);
        made_cpu(b, "sync:1000 mtc:1100 pge:2000 pgd mtc:1200", "+10@900 -10@1140 +20@1150 -20@1700");
        CHECK_STRING(made_timeline(b, 20), "cpu0 2000 off");
        b->recording.lost_records = 1;
        CHECK_STRING(made_timeline(b, 20), "cpu0 unattributed@0");
}

TEST(uses_a_sync_point_after_every_switch) {
        THREE_THREADS(b);

        made_cpu(
                b,
                "psb tsc:1010 psbend pge:100b pgd psb tsc:2010 psbend pge:1012 tip:100b pgd psb tsc:3010 psbend pge:100b pgd",
                "+10@1000 -10@1900 +11@2000 -11@2900 +10@3000");
        CHECK_STRING(made_timeline(b, 10), "cpu0 100b off 100b off");
        CHECK_STRING(made_timeline(b, 11), "cpu0 1012 100b off");
}

TEST(a_thread_gets_nothing_from_before_it_was_created) {
        THREE_THREADS(b);

        made_cpu(b, "psb tsc:1010 psbend pge:1012 tip:100b pgd psb tsc:90010 psbend pge:100b pgd",
                 "+20@1000 -20@1900 +20@90000 -20@90900");
        b->processes[1].tasks[0].start_ns = 80000;
        CHECK_STRING(made_timeline(b, 20), "cpu0 100b off");

        b->trigger.pid = b->trigger.tid = 20;
        b->trigger.time_ns = 1800;
        CHECK_STRING(made_timeline(b, 20), "cpu0 1012 100b off 100b off");
}

TEST(periodic_sync_points_alone_tell_too_little) {
        THREE_THREADS(b);

        made_cpu(b, "psb tsc:1010 psbend pge:100b pgd pge:100b psb tsc:2500 fup:100b psbend pgd",
                 "+10@1000 -10@1900 +11@2000 -11@2900");
        CHECK_STRING(made_timeline(b, 10), "cpu0 unattributed@0");
        CHECK_STRING(made_timeline(b, 11), "cpu0 unattributed@0 100b off");
}

TEST(returns_span_threads_and_processes) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 pge:1006 fup:1011 pgd mtc:1100 mtc:1500 pge:1011 tnt:T pgd",
                 "+10@900 -10@1200 +20@1300");
        CHECK_STRING(made_timeline(b, 20), "cpu0 1011 100b off");
}

TEST(skips_processes_that_the_bundle_does_not_name) {
        THREE_THREADS(b);

        made_cpu(b,
                 "sync:1000 pge:1006 fup:1011 pgd mtc:1100 mtc:1400 pge:1000 tnt:TTT pgd mtc:1500 mtc:1800 "
                 "pge:1006 tnt:T pgd pge:1011 tnt:T pgd",
                 "+10@900 -10@1200 +90@1300 -90@1600 +10@1700");
        CHECK_STRING(made_timeline(b, 10),
                     "cpu0 1006 1010 off@1011 1006 1010 1011 100b off 1011 missingCode@1011 off");
        CHECK(made_stats(b).foreign_bytes > 0);
}

TEST(knows_a_pinned_thread) {
        THREE_THREADS(b);
        ptd_cpu *cpu = made_cpu(b, "sync:1000 pge:100b pgd", "");

        CHECK_EQUAL(made_stats(b).unattributed_stretches, 1);
        cpu->running_pid = 10;
        cpu->running_tid = 11;
        CHECK_STRING(made_timeline(b, 11), "cpu0 100b off");
}

TEST(trusts_a_first_switch_out_only_if_the_ring_did_not_wrap) {
        THREE_THREADS(b);
        ptd_cpu *cpu = made_cpu(b, "sync:1000 pge:100b pgd mtc:1100", "-10@1500");

        CHECK_STRING(made_timeline(b, 10), "cpu0 100b off");
        cpu->switches_wrapped = true;
        CHECK_STRING(made_timeline(b, 10), "cpu0");
        CHECK_EQUAL(made_stats(b).unattributed_stretches, 1);
}

TEST(doubts_a_time_slice_whose_ends_do_not_match) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 pge:100b pgd mtc:1100", "+10@900 -11@1500");
        CHECK_STRING(made_timeline(b, 10), "cpu0 unattributed@0");
}

TEST(takes_a_dead_thread_for_the_one_that_came) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 pge:100b pgd mtc:1100", "+11@900 --1@1500");
        CHECK_STRING(made_timeline(b, 11), "cpu0 100b off");
}

TEST(without_time_only_a_sole_thread_is_known) {
        THREE_THREADS(b);

        made_cpu(b, "psb psbend pge:100b pgd", "+10@900 -10@1000 +10@1100");
        made_cpu(b, "psb psbend pge:100b pgd", "+11@900 -11@1000 +20@1100");
        CHECK_STRING(made_timeline(b, 10), "cpu0 100b off");
        CHECK_STRING(made_timeline(b, 11), "cpu1 unattributed@0");
}

TEST(an_overflow_concerns_all_who_ran_meanwhile) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 pge:1002 mtc:1100 tnt:N ovf mtc:1800 fup:100b pgd",
                 "+10@900 -10@1200 +11@1300 -11@1500 +20@1600");
        CHECK_STRING(made_timeline(b, 10), "cpu0 1002 overflow");
        CHECK_STRING(made_timeline(b, 11), "cpu0 overflow");
        CHECK_STRING(made_timeline(b, 20), "cpu0 overflow 100b off");
}

TEST(follows_a_switch_within_traced_kernel_code) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 pge:100b tip:ffff81000000 mtc:1100 tnt:TN mtc:1500 tip:100b pgd",
                 "+10@900 -10@1200 +11@1300");
        CHECK_STRING(made_timeline(b, 10), "cpu0 100b missingCode@ffffffff81000000");
        CHECK_STRING(made_timeline(b, 11), "cpu0 100b off");
}

TEST(gives_each_cpu_of_a_kernel_bundle_a_thread) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *b = made_bundle();

        b->kernel = true;
        made_mapping(b, made_process(b, 0), 0xffffffff81000000, "\x90\x48\x0f\x07", 4);
        made_cpu(b, "sync:1000 pge:ffff81000000 pgd", "+10@900");
        CHECK_STRING(made_timeline(b, 0), "cpu0 ffffffff81000000 ffffffff81000001 off");
}

static void shift_switch(ptd_cpu *cpu, size_t number, uint64_t time_ns) {
        /* The writer refuses to make times go back. The time ends each record of 32 bytes. */
        memcpy((uint8_t *) cpu->switches.data + 32 * number + 24, &time_ns, sizeof(time_ns));
}

TEST(doubts_times_that_came_twice) {
        static const char packets[] =
                "sync:5000 pge:100b pgd mtc:5100 tsc:4000 tma:4000 pge:100b pgd mtc:4100 mtc:7000 pge:1012 tip:100b pgd";
        THREE_THREADS(alone);
        THREE_THREADS(b);

        shift_switch(made_cpu(alone, packets, "+10@4900 -10@9000"), 1, 4500);
        CHECK_STRING(made_timeline(alone, 10), "cpu0 100b off clockJumpedBack 100b off 1012 100b off");

        ptd_cpu *cpu = made_cpu(b, packets, "+10@4900 -10@9000 +11@9001 -11@9002 +20@9003");
        shift_switch(cpu, 1, 4500);
        shift_switch(cpu, 2, 4600);
        shift_switch(cpu, 3, 6000);
        shift_switch(cpu, 4, 6500);
        CHECK(!strstr(made_timeline(b, 11), "100b"));
        CHECK_CONTAINS(made_timeline(b, 10), "unattributed");
        CHECK_STRING(made_timeline(b, 20), "cpu0 1012 100b off");
}

TEST(doubts_all_before_a_jump_that_the_switch_records_do_not_show) {
        /* Until the jump, the TSC reads 1000 late: it was 10 that ran at 2000. */
        static const char *const streams[] = {
                "sync:2000 pge:1012 tip:100b pgd mtc:2100 sync:3000 mtc:3100 mtc:4500 tsc:3600 tma:3600 mtc:3700 "
                "sync:4600 pge:100b pgd mtc:4700",
                "sync:2000 pge:1012 tip:100b pgd mtc:2100 sync:3000 mtc:3100 mtc:5600 sync:4600 pge:100b pgd mtc:4700",
        };

        for (size_t i = 0; i < PTD_ELEMENTS(streams); i++) {
                THREE_THREADS(b);

                made_cpu(b, streams[i], "+10@900 -10@1500 +11@1600 -11@2500 +20@4650");
                CHECK_STRING(made_timeline(b, 10), "cpu0 unattributed@0");
                CHECK(!strstr(made_timeline(b, 11), "1012"));
                CHECK_CONTAINS(made_timeline(b, 11), "unattributed");
                CHECK_STRING(made_timeline(b, 20), "cpu0 100b off");
                CHECK_EQUAL(made_stats(b).unattributed_stretches, 1);
        }
}

TEST(such_a_jump_does_no_harm_while_one_thread_has_run) {
        THREE_THREADS(b);

        made_cpu(
                b,
                "sync:2000 pge:1012 tip:100b pgd mtc:2100 sync:3000 tsc:2500 tma:2500 sync:4600 pge:100b pgd",
                "+10@900 -10@3500 +20@4500");
        CHECK_STRING(made_timeline(b, 10), "cpu0 1012 100b off clockJumpedBack");
}

TEST(allows_for_an_mtc_that_the_hardware_dropped) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 mtc:1100 pge:100b pgd mtc:1300", "+10@900 -10@1150 +11@1220 -11@1700");
        CHECK_STRING(made_timeline(b, 10), "cpu0 unattributed@0");
        CHECK_STRING(made_timeline(b, 11), "cpu0 unattributed@0");
}

TEST(a_tsc_that_mtc_packets_overtook_is_no_jump) {
        /* In mid-stream and in a header; with the TMA of its time, and with that of the true time. */
        static const char *const stale[] = { "tsc:1200 tma:1200", "tsc:1200 tma:2210", "sync:1200",
                                             "psb tsc:1200 tma:2210 psbend" };

        PTD_FOREACH(packets, stale, PTD_ELEMENTS(stale)) {
                THREE_THREADS(b);
                char stream[256];

                snprintf(
                        stream, sizeof(stream),
                        "sync:1000 mtc:1100 pge:100b pgd mtc:1200 mtc:2100 pge:100b pgd mtc:2200 %s pge:1012 tip:100b pgd mtc:2300 mtc:2800 pge:100b pgd mtc:2900",
                        *packets);
                made_cpu(b, stream, "+10@900 -10@1900 +11@2000 -11@2500 +20@2600");
                CHECK_STRING(made_timeline(b, 10), "cpu0 100b off");
                CHECK_STRING(made_timeline(b, 11), "cpu0 100b off 1012 100b off");
                CHECK_STRING(made_timeline(b, 20), "cpu0 100b off");
        }
}

TEST(an_mtc_dropped_before_tracing_stops_hides_no_switch) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 mtc:1100 pge:100b pgd tsc:5000 tma:5000",
                 "+10@900 -10@1210 +11@1220 -11@1700");
        CHECK_STRING(made_timeline(b, 10), "cpu0 unattributed@0");
}

TEST(an_overflow_may_hide_a_round_of_mtc_packets) {
        THREE_THREADS(b);

        /* 27000 has the eight bits of 1400. */
        made_cpu(b, "sync:1000 mtc:1100 ovf mtc:27000 pge:100b mtc:27100 pgd sync:27150",
                 "+10@900 -10@20000 +11@20100");
        CHECK_STRING(made_timeline(b, 10), "cpu0 overflow unattributed@0");
}

TEST(a_clock_that_does_not_fit_the_switches_proves_nothing) {
        THREE_THREADS(b);

        /* No offset makes the long stretch fit. */
        made_cpu(
                b,
                "sync:1000 mtc:1100 pge:100b pgd mtc:1200 pge:1012 mtc:1300 mtc:1400 mtc:2500 tip:100b pgd mtc:2600",
                "+10@900 -10@1500 +11@1600 -11@2200 +10@2300 -10@2900");
        CHECK(!strstr(made_timeline(b, 10), "100b"));
        CHECK_CONTAINS(made_timeline(b, 10), "unattributed");
        CHECK_CONTAINS(made_timeline(b, 11), "unattributed");
}

TEST(corrects_an_offset_tsc_by_the_switches) {
        THREE_THREADS(b);
        ptd_trace *trace;

        made_cpu(
                b,
                "sync:5000 pge:100b mtc:5100 mtc:5500 pgd mtc:5600 pge:1012 mtc:5700 mtc:6500 tip:100b pgd mtc:6600",
                "+10@1050 -10@1550 +11@1650 -11@2550 +20@5200 -20@5300");
        CHECK_STRING(made_timeline(b, 10), "cpu0 100b off");
        CHECK_STRING(made_timeline(b, 11), "cpu0 1012 100b off");
        CHECK_STRING(made_timeline(b, 20), "cpu0");
        trace = made_open(b, (ptd_trace_options){});
        CHECK_CONTAINS(ptd_trace_warning(trace, 0), "offset");
        made_close(trace);
}

TEST(bits_before_a_deferred_way_out_of_the_kernel_are_the_next_threads) {
        THREE_THREADS(b);

        made_cpu(b, "sync:1000 pge:100b tip:ffff81000000 mtc:1100 mtc:1500 tnt:TTT tip:1004 tip:100b pgd",
                 "+10@900 -10@1200 +11@1300");
        CHECK_STRING(made_timeline(b, 11), "cpu0 1004 1012 100b off");
}
