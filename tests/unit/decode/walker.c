/* Random programs, run by a simple model of the hardware. */
#include <inttypes.h>

#include "tests/unit/decode/made.h"

#define BASE UINT64_C(0x7f1200400000)
#define N_INSTRUCTIONS 300
#define N_STEPS 4000

typedef enum operation {
        OP_PLAIN,
        OP_BRANCH,
        OP_JUMP,
        OP_CALL,
        OP_RETURN,
        OP_INDIRECT_JUMP,
        OP_INDIRECT_CALL,
        OP_SYSCALL,
} operation;

typedef struct machine {
        uint64_t seed;
        struct {
                operation operation;
                unsigned offset, target;
        } program[N_INSTRUCTIONS + 1];
        uint8_t code[N_INSTRUCTIONS * 10];

        made_stream stream;
        unsigned at, calls[64], n_calls;
        uint64_t bits, last_address, time_ns;
        unsigned n_bits;
        uint64_t ran[2 * N_STEPS];
        size_t n_ran;
} machine;

static unsigned pick(machine *m, unsigned count) {
        return unit_random(&m->seed) % count;
}

static void write_program(machine *m) {
        static const struct {
                operation operation;
                unsigned size;
                const char *bytes;
        } forms[] = {
                { OP_PLAIN, 1, "\x90" },
                { OP_PLAIN, 5, "\x48\x8b\x44\x24\x08" },
                { OP_PLAIN, 4, "\xc5\xf9\xef\xc0" },
                { OP_PLAIN, 10, "\x48\xb8\xff\xe8\xc3\x0f\x05\x74\x01\x02" },
                { OP_BRANCH, 6, "\x0f\x84...." },
                { OP_BRANCH, 6, "\x0f\x8f...." },
                { OP_JUMP, 5, "\xe9...." },
                { OP_CALL, 5, "\xe8...." },
                { OP_RETURN, 1, "\xc3" },
                { OP_INDIRECT_CALL, 2, "\xff\xd0" },
                { OP_SYSCALL, 2, "\x0f\x05" },
                { OP_INDIRECT_JUMP, 2, "\xff\xe0" },
        };
        unsigned plainness = pick(m, 40);

        for (unsigned i = 0; i < N_INSTRUCTIONS; i++) {
                unsigned form = pick(m, PTD_ELEMENTS(forms) + plainness), ahead = i + 1 + pick(m, 12);

                form = i == N_INSTRUCTIONS - 1      ? PTD_ELEMENTS(forms) - 1
                       : form < PTD_ELEMENTS(forms) ? form
                                                    : form % 4;
                m->program[i].operation = forms[form].operation;
                /* Only branches lead back, so every loop leaves a trace. */
                m->program[i].target = forms[form].operation == OP_BRANCH
                                               ? pick(m, N_INSTRUCTIONS)
                                               : PTD_MIN(ahead, N_INSTRUCTIONS - 1);
                m->program[i + 1].offset = m->program[i].offset + forms[form].size;
                memcpy(m->code + m->program[i].offset, forms[form].bytes, forms[form].size);
        }

        for (unsigned i = 0; i < N_INSTRUCTIONS; i++) {
                uint32_t displacement = m->program[m->program[i].target].offset - m->program[i + 1].offset;

                if (m->program[i].operation >= OP_BRANCH && m->program[i].operation <= OP_CALL)
                        memcpy(m->code + m->program[i + 1].offset - 4, &displacement, 4);
        }
}

static uint64_t here(const machine *m) {
        return BASE + m->program[m->at].offset;
}

static void flush_bits(machine *m) {
        if (m->n_bits > 0)
                made_packet(&m->stream, (struct pt_packet){
                                                .type = m->n_bits > 6 ? ppt_tnt_64 : ppt_tnt_8,
                                                .payload.tnt = { m->n_bits, m->bits },
                                        });
        m->bits = m->n_bits = 0;
}

static void put_bit(machine *m, bool taken) {
        m->bits = m->bits << 1 | taken;
        if (++m->n_bits == 47 || pick(m, 4) == 0)
                flush_bits(m);
}

static void put_address(machine *m, enum pt_packet_type type) {
        static const enum pt_ip_compression forms[] = { pt_ipc_update_16, pt_ipc_update_32, pt_ipc_update_48,
                                                        pt_ipc_sext_48, pt_ipc_full };

        flush_bits(m);
        made_packet(&m->stream,
                    (struct pt_packet){
                            .type = type,
                            .payload.ip = { m->last_address ? forms[pick(m, 5)] : pt_ipc_sext_48, here(m) },
                    });
        m->last_address = here(m);
}

static void push_call(machine *m, unsigned next) {
        if (m->n_calls == PTD_ELEMENTS(m->calls))
                memmove(m->calls, m->calls + 1, --m->n_calls * sizeof(m->calls[0]));
        m->calls[m->n_calls++] = next;
}

static void jump_anywhere(machine *m, enum pt_packet_type type) {
        m->at = pick(m, N_INSTRUCTIONS);
        put_address(m, type);
}

static void execute(machine *m) {
        unsigned next = m->at + 1, target = m->program[m->at].target;
        operation op = m->program[m->at].operation;
        bool taken = pick(m, 2);

        m->ran[m->n_ran++] = here(m);
        if (op == OP_INDIRECT_CALL || (op == OP_CALL && target != next))
                push_call(m, next);

        if (op == OP_PLAIN)
                m->at = next;
        else if (op == OP_JUMP || op == OP_CALL)
                m->at = target;
        else if (op == OP_BRANCH) {
                m->at = taken ? target : next;
                put_bit(m, taken);
        } else if (op == OP_RETURN && m->n_calls > 0 && pick(m, 16) != 0) {
                m->at = m->calls[--m->n_calls];
                put_bit(m, true);
        } else if (op == OP_SYSCALL) {
                flush_bits(m);
                made_packets(&m->stream, "pgd");
                jump_anywhere(m, ppt_tip_pge);
        } else {
                m->n_calls = op == OP_RETURN ? 0 : m->n_calls;
                jump_anywhere(m, ppt_tip);
        }
}

static void interrupt(machine *m) {
        put_address(m, ppt_fup);
        made_packets(&m->stream, "pgd");
}

static void disturb(machine *m) {
        unsigned what = pick(m, 400);

        if (what < 8)
                made_packets(&m->stream, "mtc:%" PRIu64, m->time_ns += MADE_MTC_NS);
        else if (what < 40)
                made_packets(&m->stream, "cyc:%u", 1U << pick(m, 14));
        else if (what < 48)
                made_packets(&m->stream, "pad");
        else if (what < 50) {
                interrupt(m);
                put_address(m, ppt_tip_pge);
        } else if (what == 50) {
                put_address(m, ppt_fup);
                jump_anywhere(m, ppt_tip);
        } else if (what == 51) {
                flush_bits(m);
                made_packets(&m->stream, "sync:%" PRIu64 ",%" PRIx64, m->time_ns, here(m));
                m->n_calls = 0;
        }
}

static ptd_bundle *run_random_program(machine *m, uint64_t seed) {
        ptd_bundle *bundle = made_bundle();
        ptd_process *process = made_process(bundle, 10);

        *m = (machine){ .seed = seed, .stream = made_stream_new(), .time_ns = 1000 };
        write_program(m);
        made_packets(&m->stream, "sync:1000");
        put_address(m, ppt_tip_pge);
        for (unsigned i = 0; i < N_STEPS; i++) {
                disturb(m);
                execute(m);
        }
        interrupt(m);

        made_mapping(bundle, process, BASE, m->code, m->program[N_INSTRUCTIONS].offset);
        process->tasks[0].stream.packets = made_stream_finish(&m->stream);
        return bundle;
}

static unsigned rounds(void) {
        const char *text = getenv("PTD_TEST_ROUNDS");

        return text ? strtoul(text, NULL, 10) : 40;
}

static int match_truth(const uint64_t *addresses, size_t count, void *userdata) {
        const uint64_t **truth = userdata;

        *truth += count;
        return memcmp(*truth - count, addresses, count * sizeof(*addresses)) != 0;
}

TEST(decodes_random_programs_exactly) {
        static machine m;

        for (unsigned seed = 1; seed <= rounds(); seed++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = run_random_program(&m, seed);
                ptd_trace *trace = made_open(bundle, (ptd_trace_options){});
                const uint64_t *truth = m.ran;

                CHECK_EQUAL(ptd_thread_scan_addresses(ptd_trace_thread(trace, 0), match_truth, &truth, NULL,
                                                      NULL),
                            0);
                CHECK_EQUAL(truth - m.ran, m.n_ran);
                made_close(trace);
                CHECK_EQUAL(made_stats(bundle).fallback_blocks, 0);
                check_consistent(bundle, (ptd_trace_options){});
        }
}

static void damage(machine *m, ptd_blob *blob, unsigned count) {
        static const uint8_t telling[] = { 0x00, 0x01, 0x02, 0x06, 0x0d, 0x19, 0x1d,
                                           0x2d, 0x31, 0x3d, 0x59, 0x99, 0xf3 };
        uint8_t *bytes = (uint8_t *) blob->data;

        while (count-- > 0) {
                size_t at = pick(m, blob->size - 1);
                unsigned how = pick(m, 4);

                if (how == 0)
                        bytes[at] ^= 1 << pick(m, 8);
                else if (how == 1)
                        memcpy(bytes + at, (uint8_t[]){ 0x02, 0xf3 }, 2);
                else
                        bytes[at] = telling[pick(m, sizeof(telling))];
        }
}

/* Gives the stream to a CPU on which two threads and a stranger take turns. */
static void share_out(machine *m, ptd_bundle *bundle) {
        ptd_blob packets = PTD_EXCHANGE(bundle->processes[0].tasks[0].stream.packets, (ptd_blob){});
        static const unsigned tids[] = { 10, 11, 10, 11, 90 };
        char switches[512];
        size_t length = 0;
        ptd_cpu *cpu;

        for (unsigned i = 0, time_ns = 500; i < 12; i++) {
                unsigned tid = tids[pick(m, PTD_ELEMENTS(tids))], in_ns = time_ns + pick(m, 50) + 5;

                time_ns = in_ns + 5 + pick(m, 1500);
                length += snprintf(switches + length, sizeof(switches) - length, "+%u@%u -%u@%u ", tid,
                                   in_ns, tid, time_ns);
        }
        made_task(bundle->processes, 11);
        made_pause(bundle, 1000 + pick(m, 3000), 4000 + pick(m, 1000), pick(m, 2));
        cpu = made_cpu(bundle, "", switches);
        ptd_blob_clear(&cpu->stream.packets);
        cpu->stream.packets = packets;
}

TEST(engines_agree_on_damaged_streams_and_code) {
        static machine m;

        for (unsigned seed = 1; seed <= 3 * rounds(); seed++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = run_random_program(&m, seed);
                unsigned failures = CU_get_number_of_failures();

                damage(&m, &bundle->processes[0].tasks[0].stream.packets, pick(&m, 12));
                if (seed % 3 == 0)
                        damage(&m, &bundle->files[0].content, 3);
                if (seed % 4 == 0)
                        made_mapping(bundle, bundle->processes, BASE + pick(&m, 800), NULL, 40)->from_ns =
                                1 + pick(&m, 2) * 3000;
                if (seed % 5 < 2)
                        share_out(&m, bundle);

                check_consistent(bundle, (ptd_trace_options){ .loop_threshold = 600 });
                if (CU_get_number_of_failures() > failures)
                        printf("seed %u\n", seed);
        }
}
