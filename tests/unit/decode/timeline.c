#include "tests/unit/decode/made.h"

static ptd_bundle *two_threads(void) {
        ptd_bundle *bundle = made_bundle();

        made_task(made_program(bundle, 10), 11);
        return bundle;
}

#define TWO_THREADS(name) PTD_AUTO(ptd_bundle_freep) ptd_bundle *name = two_threads()

TEST(shows_the_hole_that_a_wrapped_ring_leaves) {
        TWO_THREADS(b);

        made_cpu(b, "sync:1000 pge:1012 tip:100b pgd mtc:1100 mtc:3100 pge:100b pgd",
                 "+10@900 -10@1200 +10@3000");
        made_cpu(b, "tnt:TT sync:5000 pge:100b pgd mtc:5100", "+10@2000 -10@2100 +10@2200 -10@2300 +11@4000")
                ->stream.wrapped = true;
        CHECK_STRING(made_timeline(b, 10), "cpu0 1012 100b off historyLost cpu0 100b off");
        CHECK_STRING(made_timeline(b, 11), "historyLost cpu1 100b off");
}

TEST(shows_where_switch_records_no_longer_reach) {
        TWO_THREADS(b);

        made_cpu(b, "sync:1000 pge:100b pgd mtc:1100 mtc:3100 pge:100b pgd", "+10@900 -10@1200 +10@3000");
        made_cpu(b, "sync:5000", "+11@2000")->switches_wrapped = true;
        CHECK_STRING(made_timeline(b, 10), "cpu0 100b off historyLost 100b off");
}

TEST(shows_a_pause_to_those_who_ran_in_it) {
        TWO_THREADS(b);

        /* The pause's times are wider than the silence, with stretches at both ends. */
        made_cpu(
                b,
                "sync:1000 pge:100b pgd mtc:1100 mtc:2100 pge:1000 fup:1001 pgd tsc:2800 tma:2800 pge:100b pgd "
                "mtc:2900 pge:100b pgd mtc:3000 mtc:3600 pge:100b pgd",
                "+11@900 -11@1200 +10@1300 -10@3300 +11@3400");
        made_pause(b, 2000, 3000, false);
        CHECK_STRING(made_timeline(b, 10), "cpu0 1000 off@1001 pause 100b off 100b off");
        CHECK_STRING(made_timeline(b, 11), "cpu0 100b off 100b off");

        b->pauses[0].switches_stopped = true;
        CHECK_STRING(made_timeline(b, 11), "cpu0 100b off pause 100b off");
}

TEST(shows_a_break_and_reads_nothing_across_it) {
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *b = made_thread_bundle("sync:1000 pge:1002 tnt:T tnt:NN sync:2000,100b pgd");
        ptd_stream *stream = &b->processes[0].tasks[0].stream;
        PTD_AUTO(ptd_blob_clear) ptd_blob before = made_blob("sync:1000 pge:1002 tnt:T");
        ptd_break *gap = PTD_APPEND(stream->breaks, stream->n_breaks);

        REQUIRE(gap);
        gap->offset = before.size;
        CHECK_STRING(made_timeline(b, 10), "1002 pause 100b off");
}

TEST(shows_a_late_attach_and_a_cut_start) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *b = made_thread_bundle("sync:1000 pge:100b pgd");

        b->processes[0].tasks[0].attached_ns = 900;
        CHECK_STRING(made_timeline(b, 10), "historyLost 100b off");
        CHECK_TIMELINE("tnt:T byte:02 byte:82 sync:1000 pge:100b pgd", "historyLost 100b off");
        CHECK_TIMELINE("pad pad sync:1000 pge:100b pgd pad pad", "100b off");
}

TEST(changes_code_at_an_exec) {
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *b = made_thread_bundle("sync:1000 pge:100b pgd mtc:1100 mtc:2000 pge:1000 pgd");
        ptd_process *process = b->processes;
        uint64_t *exec_ns = PTD_APPEND(process->execs_ns, process->n_execs);

        REQUIRE(exec_ns);
        *exec_ns = process->mappings[0].until_ns = 1500;
        made_mapping(b, process, 0x1000, "\x0f\x05", 2)->from_ns = 1510;
        CHECK_STRING(made_timeline(b, 10), "100b off exec 1000 off");
}
