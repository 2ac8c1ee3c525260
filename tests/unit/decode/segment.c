#include "tests/unit/decode/made.h"

TEST(follows_branches_calls_and_returns) {
        CHECK_TIMELINE("sync:1000 pge:1000 tnt:TNNT pgd",
                       "1000 1001 1002 1000 1001 1002 1004 1006 1010 1011 100b off");
        CHECK_TIMELINE("sync:1000 pge:1004 tnt:N tip:100b pgd pge:1012 tip:100b pgd",
                       "1004 1006 1010 1011 100b off 1012 100b off");
}

TEST(stops_where_an_interrupt_came) {
        CHECK_TIMELINE("sync:1000 pge:100d fup:1001 pgd pge:1001 fup:1001 pgd",
                       "100d 100e 1000 off@1001 off@1001");
}

TEST(returns_across_an_interrupt) {
        CHECK_TIMELINE("sync:1000 pge:1006 fup:1011 pgd pge:1011 tnt:T pgd",
                       "1006 1010 off@1011 1011 100b off");
        CHECK_TIMELINE("sync:1000 pge:1006 fup:1011 tip:1012 tip:1011 tnt:T pgd",
                       "1006 1010 1012 1011 100b off");
}

TEST(a_jump_to_nowhere_is_no_error_until_something_runs_there) {
        CHECK_TIMELINE("sync:1000 pge:1014 tip:0 fup:0 pgd", "1014 off@0");
}

TEST(hands_over_at_a_sync_point) {
        CHECK_TIMELINE("sync:1000 pge:1002 tnt:T sync:1050,1001 tnt:NT tip:100b pgd",
                       "1002 1000 1001 1002 1004 1012 100b off");
}

TEST(stops_at_an_address_filter) {
        CHECK_TIMELINE("sync:1000 pge:1006 pgd:1010 pge:100d pgd:1004",
                       "1006 pause 100d 100e 1000 1001 1002 pause");
        CHECK_TIMELINE("sync:1000 pge:100b pgd:ffff81000000", "100b off");
}

TEST(ends_with_the_last_decision) {
        CHECK_TIMELINE("sync:1000 pge:1000 tnt:T", "1000 1001 1002");
        CHECK_TIMELINE("sync:1000 pge:1000 tnt:T byte:2d", "1000 1001 1002");
        CHECK_TIMELINE("sync:1000 pge:1000 tnt:T psb tsc:1100", "1000 1001 1002");
        CHECK_TIMELINE("sync:1000 pge:1000", "");
}

TEST(shows_an_overflow) {
        CHECK_TIMELINE("sync:1000 pge:1002 tnt:NN ovf fup:100b pgd", "1002 1004 overflow 100b off");
        CHECK_TIMELINE("sync:1000 pge:1002 tnt:N ovf pge:100b pgd", "1002 overflow 100b off");
        /* In mid-TNT, before a deferred target was written. */
        CHECK_TIMELINE("sync:1000 pge:1004 tnt:TN ovf fup:100b pgd", "1004 1012 overflow 100b off");
}

TEST(works_around_errata) {
        /* BDM70, SKD010, APL11, APL12 and SKD007. */
        CHECK_TIMELINE("sync:1000,100b pge:100b pgd", "100b off");
        CHECK_TIMELINE("sync:1000 ovf tip:100b pgd", "overflow 100b off");
        CHECK_TIMELINE("sync:1000 ovf pgd pge:100b pgd", "overflow 100b off");
        CHECK_TIMELINE("sync:1000 ovf fup:1000 pge:100b pgd", "overflow 100b off");
        CHECK_TIMELINE("sync:1000 pge:1002 cyc:1 tnt:N byte:07 ovf fup:100b pgd sync:1100",
                       "1002 overflow 100b off");
        CHECK_TIMELINE("psb mode:64 byte:07 ovf fup:100b pgd", "overflow 100b off");
}

TEST(follows_deferred_targets) {
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *deferred = made_thread_bundle("sync:1000 pge:1004 tnt:TNT tip:1004 pgd");

        CHECK_STRING(made_timeline(deferred, 10), "1004 1012 1004 1006 1010 1011 100b off");
        CHECK_EQUAL(made_stats(deferred).fallback_blocks, 0);
        CHECK_TIMELINE("sync:1000 pge:1004 tnt:TTN tip:1004 tip:1004 tip:100b pgd",
                       "1004 1012 1004 1012 1004 1006 1010 1011 100b off");
        /* A target waits for one TNT packet at most. */
        CHECK_TIMELINE("sync:1000 pge:1004 tnt:TN tnt:T tip:1004 pgd", "1004 1012 badTrace@1012 off");
}

/* As in a retpoline, the inner call's return address is replaced. The outer call still returns by a bit. */
TEST(a_return_that_is_not_compressed_uses_up_its_call) {
        /* 2000 call 2007; 2005 syscall; 2007 call 200e; 200c jmp 200c; 200e ret */
        static const char code[] = "\xe8\x02\0\0\0\x0f\x05\xe8\x02\0\0\0\xeb\xfe\xc3";
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *outer = made_thread_bundle("sync:1000 pge:2000 tip:1010 tnt:T pgd");
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *none = made_thread_bundle("sync:1000 pge:2007 tip:1010 tnt:T pgd");

        made_mapping(outer, outer->processes, 0x2000, code, sizeof(code));
        made_mapping(none, none->processes, 0x2000, code, sizeof(code));
        CHECK_STRING(made_timeline(outer, 10), "2000 2007 200e 1010 1011 2005 off");
        CHECK_STRING(made_timeline(none, 10), "2007 200e 1010 1011 missingCode@1011 off");
}

TEST(leaves_the_unusual_to_libipt) {

        CHECK_TIMELINE("sync:1000 pge:1000 tsx:1 fup:1001 tnt:T tsx:2 fup:1001 tip:100b pgd",
                       "1000 1001 1002 1000 100b off");
}

TEST(follows_32_bit_code) {
        /* In 64-bit mode the first two bytes would be one instruction. */
        static const uint8_t code[] = { 0x40, 0x90, 0xcd, 0x80 };
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *bundle = made_thread_bundle("sync:1000 mode:32 pge:2000 pgd mode:64 pge:2000 pgd");

        made_mapping(bundle, bundle->processes, 0x2000, code, sizeof(code));
        CHECK_STRING(made_timeline(bundle, 10), "2000 2001 2002 off 2000 2002 off");
}

TEST(keeps_what_hardware_writes_all_the_time_on_the_fast_path) {
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *bundle = made_thread_bundle(
                "sync:1000 pad mtc:1100 cyc:9 cbr:12 pip vmcs tsx:0 mode:64 cyc:700 pge:1002 pad pad cyc:5000 long:TN "
                "ptw cbr:9 mtc:1200 tsc:1250 tma:1250 cyc:3 tnt:NT pip pgd");

        CHECK_STRING(made_timeline(bundle, 10), "1002 1000 1001 1002 1004 1006 1010 1011 100b off");
        CHECK_EQUAL(made_stats(bundle).fallback_blocks, 0);
}

TEST(resumes_after_missing_code) {
        CHECK_TIMELINE("sync:1000 pge:1012 tip:9000 tnt:TN tip:9100 tnt:T tip:1006 tnt:T pgd",
                       "1012 missingCode@9000 1006 1010 1011 100b off");
        /* The missing code may have made calls of its own, so this return has no known target. */
        CHECK_TIMELINE("sync:1000 pge:1014 tip:9000 tip:1010 tnt:T tnt:N tip:100b pgd",
                       "1014 missingCode@9000 1010 1011 missingCode@1011 100b off");
}

TEST(resumes_at_a_target_that_may_be_deferred_only_where_the_code_proves_its_place) {
        /* None of the bits, and one of them, can come after it. */
        CHECK_TIMELINE("sync:1000 pge:9000 tnt:T tip:100b pgd", "missingCode@9000 100b off");
        CHECK_TIMELINE("sync:1000 pge:9000 tnt:TNT tip:1006 pgd",
                       "missingCode@9000 1006 1010 1011 100b off");
        /* The loop may have run once, twice or three times. */
        CHECK_TIMELINE("sync:1000 pge:9000 tnt:TT tip:1000 tnt:NNT pgd", "missingCode@9000 off");
}

static ptd_bundle *after_prompt_targets(unsigned count, const char *packets) {
        ptd_bundle *bundle = made_bundle();
        made_stream stream = made_stream_new();

        made_packets(&stream, "sync:1000 pge:1004");
        while (count-- > 0)
                made_packets(&stream, "tnt:T tip:1004");
        made_packets(&stream, "tnt:NT pgd %s", packets);
        made_program(bundle, 10)->tasks[0].stream.packets = made_stream_finish(&stream);
        return bundle;
}

TEST(trusts_targets_once_the_cpu_has_shown_that_it_defers_none) {
        static const char doubtful[] = "pge:9000 tnt:TT tip:1000 tnt:NNT pgd";
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *many = after_prompt_targets(40, doubtful);
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *few = after_prompt_targets(20, doubtful);
        PTD_AUTO(ptd_bundle_freep)
        ptd_bundle *mixed = after_prompt_targets(
                100, "pge:9000 tnt:TT tip:1000 tnt:NNT pgd pge:1004 tnt:TNT tip:1004 pgd");

        CHECK_CONTAINS(made_timeline(many, 10), "missingCode@9000 1000 1001 1002 1004");
        CHECK_CONTAINS(made_timeline(few, 10), "missingCode@9000 off");
        CHECK_CONTAINS(made_timeline(mixed, 10), "missingCode@9000 off");
}

TEST(names_what_is_wrong) {
        CHECK_TIMELINE("sync:1000 pge:1018 tnt:T tip:100b pgd", "badInstruction@1018 100b off");
        CHECK_TIMELINE("sync:1000 pge:1002 tip:100b pgd pge:100b pgd", "1002 badTrace@1002 off 100b off");
        CHECK_TIMELINE("sync:1000 pge:1002 tnt:N byte:05 pgd sync:1100 pge:100b pgd",
                       "1002 badTrace@1004 100b off");
        CHECK_TIMELINE("sync:1000 tnt:N pge:100b pgd", "badTrace@0");
        CHECK_TIMELINE("sync:1000 pge:1002 tnt:N sync:1100 pge:100b pgd", "1002 badTrace@1004 100b off");
}

static ptd_thread_stats count_with(const char *packets, ptd_trace_options options) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_thread_bundle(packets);
        ptd_trace *trace = made_open(bundle, options);
        ptd_thread_stats stats;
        ptd_trace_stats totals;

        CHECK_EQUAL(ptd_trace_count(trace, &totals, &stats, NULL), 0);
        made_close(trace);
        check_consistent(bundle, options);
        return stats;
}

TEST(guards_against_endless_runs) {
        ptd_thread_stats stats = count_with("sync:1000 pge:1016 tnt:T pgd", (ptd_trace_options){});

        CHECK_EQUAL(stats.faults[PTD_FAULT_ENDLESS_LOOP], 1);
        CHECK_EQUAL(stats.instructions, 10001);

        stats = count_with("sync:1000 pge:1016 pgd", (ptd_trace_options){ .loop_threshold = 5 });
        CHECK_EQUAL(stats.instructions, 6);

        stats = count_with("sync:1000 pge:1016 pgd", (ptd_trace_options){ .run_limit = 900 });
        CHECK_EQUAL(stats.faults[PTD_FAULT_RUN_TOO_LONG], 1);
        CHECK_EQUAL(stats.instructions, 900);

        CHECK_TIMELINE("sync:1000 pge:1016 fup:1016 pgd", "off@1016");
}

TEST(a_few_packets_cannot_stand_for_millions_of_steps) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_bundle();
        made_stream stream = made_stream_new();
        ptd_thread_stats stats;
        ptd_trace_stats totals;
        ptd_trace *trace;

        made_packets(&stream, "sync:1000");
        for (unsigned i = 0; i < 400; i++)
                made_packets(&stream, "pge:1016 pgd");
        made_packets(&stream, "sync:2000 pge:100b pgd");
        made_program(bundle, 10)->tasks[0].stream.packets = made_stream_finish(&stream);

        trace = made_open(bundle, (ptd_trace_options){});
        CHECK_EQUAL(ptd_trace_count(trace, &totals, &stats, NULL), 0);
        CHECK(stats.instructions < 1500000);
        CHECK_EQUAL(stats.faults[PTD_FAULT_ENDLESS_LOOP] + stats.faults[PTD_FAULT_RUN_TOO_LONG], 400);
        CHECK_EQUAL(stats.events[PTD_EVENT_DISABLED_SOFTWARE], 401);
        made_close(trace);
}
