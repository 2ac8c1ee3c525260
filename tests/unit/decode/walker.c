#include "tests/unit/decode/machine.h"

TEST(decodes_random_programs_exactly) {
        static machine m;

        for (unsigned seed = 1; seed <= machine_rounds(); seed++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = machine_run_alone(&m, seed);

                machine_check_exact(&m, bundle);
                CHECK_EQUAL(made_stats(bundle).fallback_blocks, 0);
                check_consistent(bundle, (ptd_trace_options){});
        }
        CHECK(made_paired_calls > 1000);
}

TEST(invents_nothing_around_missing_code) {
        size_t decoded[2] = {}, ran = 0;
        static machine m;

        for (unsigned seed = 1; seed <= 2 * machine_rounds(); seed++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = machine_run_alone(&m, seed);
                unsigned first = machine_pick(&m, N_INSTRUCTIONS - 20),
                         failures = CU_get_number_of_failures();

                made_mapping(bundle, bundle->processes, MACHINE_BASE + m.program[first].offset, NULL,
                             m.program[first + 20].offset - m.program[first].offset)
                        ->from_ns = 1;
                decoded[m.defers] += machine_check_nothing_invented(&m, bundle);
                ran += m.defers ? m.n_ran : 0;
                check_consistent(bundle, (ptd_trace_options){});
                if (CU_get_number_of_failures() > failures)
                        printf("seed %u\n", seed);
        }
        CHECK(decoded[false] > ran / 2 && decoded[true] > ran / 2);
}

/* Gives the stream to a CPU on which two threads and a stranger take turns. */
static void share_out(machine *m, ptd_bundle *bundle) {
        ptd_blob packets = PTD_EXCHANGE(bundle->processes[0].tasks[0].stream.packets, (ptd_blob){});
        static const unsigned tids[] = { 10, 11, 10, 11, 90 };
        char switches[512];
        size_t length = 0;
        ptd_cpu *cpu;

        for (unsigned i = 0, time_ns = 500; i < 12; i++) {
                unsigned tid = tids[machine_pick(m, PTD_ELEMENTS(tids))],
                         in_ns = time_ns + machine_pick(m, 50) + 5;

                time_ns = in_ns + 5 + machine_pick(m, 1500);
                length += snprintf(switches + length, sizeof(switches) - length, "+%u@%u -%u@%u ", tid,
                                   in_ns, tid, time_ns);
        }
        made_task(bundle->processes, 11);
        made_pause(bundle, 1000 + machine_pick(m, 3000), 4000 + machine_pick(m, 1000), machine_pick(m, 2));
        cpu = made_cpu(bundle, "", switches);
        ptd_blob_clear(&cpu->stream.packets);
        cpu->stream.packets = packets;
}

TEST(engines_agree_on_damaged_streams_and_code) {
        static machine m;

        for (unsigned seed = 1; seed <= 3 * machine_rounds(); seed++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = machine_run_alone(&m, seed);
                unsigned failures = CU_get_number_of_failures();

                machine_damage(&m, &bundle->processes[0].tasks[0].stream.packets, machine_pick(&m, 12));
                if (seed % 3 == 0)
                        machine_damage(&m, &bundle->files[0].content, 3);
                if (seed % 4 == 0)
                        made_mapping(bundle, bundle->processes, MACHINE_BASE + machine_pick(&m, 800), NULL,
                                     40)
                                ->from_ns = 1 + machine_pick(&m, 2) * 3000;
                if (seed % 5 < 2)
                        share_out(&m, bundle);

                check_consistent(bundle, (ptd_trace_options){ .loop_threshold = 600 });
                if (CU_get_number_of_failures() > failures)
                        printf("seed %u\n", seed);
        }
}
