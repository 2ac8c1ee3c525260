#include "lib/decode/timeline/model.h"
#include "tests/unit/decode/machine.h"

TEST(sections_of_random_programs_give_what_their_segments_do) {
        static machine m;

        for (unsigned seed = 1; seed <= machine_rounds(); seed++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = machine_run_shared(&m, seed, seed % 3 == 0);
                unsigned failures = CU_get_number_of_failures();

                machine_check_exact(&m, bundle);
                if (seed % 2 == 0)
                        machine_damage(&m, &bundle->cpus[0].stream.packets, 3);
                if (seed % 5 == 0)
                        made_mapping(bundle, bundle->processes, MACHINE_BASE + machine_pick(&m, 800), NULL,
                                     40)
                                ->from_ns = 1;

                check_consistent(bundle, (ptd_trace_options){ .loop_threshold = 600 });
                if (CU_get_number_of_failures() > failures)
                        printf("seed %u\n", seed);
        }
}

#define CROWD 200
#define CROWD_TURNS 2

/* One segment, in which each thread returns from the call that the one before it was interrupted in. */
static ptd_bundle *crowded_segment(void) {
        ptd_switch switches[2 * CROWD * CROWD_TURNS];
        ptd_bundle *bundle = made_bundle();
        ptd_process *process = made_program(bundle, 10);
        made_stream stream = made_stream_new();

        for (int tid = 11; tid < 10 + CROWD; tid++)
                made_task(process, tid);

        made_packets(&stream, "sync:1000");
        for (size_t i = 0; i < PTD_ELEMENTS(switches) / 2; i++) {
                unsigned time_ns = 1000 + 300 * i;
                ptd_switch in = { .time_ns = time_ns + 50, .pid = 10, .tid = 10 + (int) i % CROWD };

                switches[2 * i] = switches[2 * i + 1] = in;
                switches[2 * i + 1].time_ns += 250;
                switches[2 * i + 1].out = true;

                made_packets(&stream, "mtc:%u %s pge:1000", time_ns + 100,
                             i > 0 ? "pge:1011 tnt:T pgd" : "pad");
                for (unsigned turn = 0; turn < 300; turn++)
                        made_packets(&stream, "tnt:T");
                made_packets(&stream, "tnt:NN fup:1011 pgd mtc:%u mtc:%u", time_ns + 200, time_ns + 300);
        }
        made_cpu_of(bundle, made_stream_finish(&stream), switches, PTD_ELEMENTS(switches));
        return bundle;
}

/* Once for the clock, once whole and once by sections. */
TEST(reading_all_threads_takes_three_passes_over_the_trace) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = crowded_segment();

        for (ptd_engine engine = PTD_ENGINE_FAST; engine <= PTD_ENGINE_LIBIPT; engine++) {
                ptd_trace *trace = made_open(bundle, (ptd_trace_options){ .engine = engine });
                uint64_t returns = 0, gaps = 0, opening_bytes = trace->tracks.work_bytes;

                for (size_t i = 0; i < CROWD; i++) {
                        made_items some = made_scan(ptd_trace_thread(trace, i), (ptd_scan_options){});

                        PTD_FOREACH(item, some.items, some.count) {
                                returns += item->flow == PTD_FLOW_RETURN && item->target == 0x100b;
                                gaps += ptd_item_is_gap(item);
                        }
                        free(some.items);
                        made_empty_cache(trace);
                }

                CHECK_EQUAL(returns, CROWD * CROWD_TURNS - 1);
                CHECK_EQUAL(gaps, 0);
                CHECK(trace->tracks.work_bytes - opening_bytes <= 3 * trace->tracks.trace_bytes);
                made_close(trace);
        }
}
