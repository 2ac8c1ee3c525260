#include "tests/unit/decode/machine.h"

#include <inttypes.h>

unsigned machine_pick(machine *m, unsigned count) {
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
        unsigned plainness = machine_pick(m, 40);

        for (unsigned i = 0; i < N_INSTRUCTIONS; i++) {
                unsigned form = machine_pick(m, PTD_ELEMENTS(forms) + plainness),
                         ahead = i + 1 + machine_pick(m, 12);

                form = i == N_INSTRUCTIONS - 1      ? PTD_ELEMENTS(forms) - 1
                       : form < PTD_ELEMENTS(forms) ? form
                                                    : form % 4;
                m->program[i].operation = forms[form].operation;
                /* Only branches lead back, so every loop leaves a trace. */
                m->program[i].target = forms[form].operation == OP_BRANCH
                                               ? machine_pick(m, N_INSTRUCTIONS)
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
        return MACHINE_BASE + m->program[m->at].offset;
}

static void write_address(machine *m, enum pt_packet_type type, uint64_t address) {
        static const enum pt_ip_compression forms[] = { pt_ipc_update_16, pt_ipc_update_32, pt_ipc_update_48,
                                                        pt_ipc_sext_48, pt_ipc_full };
        enum pt_ip_compression form = m->last_address ? forms[machine_pick(m, 5)] : pt_ipc_sext_48;

        made_packet(&m->stream, (struct pt_packet){ .type = type, .payload.ip = { form, address } });
        m->last_address = address;
}

static void flush_bits(machine *m) {
        if (m->n_bits > 0)
                made_packet(&m->stream, (struct pt_packet){
                                                .type = m->n_bits > 6 ? ppt_tnt_64 : ppt_tnt_8,
                                                .payload.tnt = { m->n_bits, m->bits },
                                        });
        for (unsigned i = 0; i < m->n_deferred; i++)
                write_address(m, ppt_tip, m->deferred[i]);
        m->bits = m->n_bits = m->n_deferred = 0;
}

static void put_bit(machine *m, bool taken) {
        m->bits = m->bits << 1 | taken;
        if (++m->n_bits == 47 || machine_pick(m, 4) == 0)
                flush_bits(m);
}

static void put_address(machine *m, enum pt_packet_type type) {
        flush_bits(m);
        write_address(m, type, here(m));
}

static void push_call(machine *m, unsigned next) {
        if (m->n_calls == PTD_ELEMENTS(m->calls))
                memmove(m->calls, m->calls + 1, --m->n_calls * sizeof(m->calls[0]));
        m->calls[m->n_calls++] = next;
}

static void jump_anywhere(machine *m, enum pt_packet_type type) {
        m->at = machine_pick(m, N_INSTRUCTIONS);
        put_address(m, type);
}

static void execute(machine *m) {
        unsigned next = m->at + 1, target = m->program[m->at].target;
        operation op = m->program[m->at].operation;
        bool taken = machine_pick(m, 2);

        m->ran_by[m->n_ran] = m->tid;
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
        } else if (op == OP_RETURN && m->n_calls > 0 && machine_pick(m, 16) != 0) {
                m->at = m->calls[--m->n_calls];
                put_bit(m, true);
        } else if (op == OP_SYSCALL) {
                flush_bits(m);
                made_packets(&m->stream, "pgd");
                jump_anywhere(m, ppt_tip_pge);
        } else if (op != OP_RETURN && m->defers && m->n_bits > 0) {
                m->at = machine_pick(m, N_INSTRUCTIONS);
                m->deferred[m->n_deferred++] = here(m);
        } else {
                m->n_calls -= op == OP_RETURN && m->n_calls > 0;
                jump_anywhere(m, ppt_tip);
        }
}

static void interrupt(machine *m) {
        put_address(m, ppt_fup);
        made_packets(&m->stream, "pgd");
}

static void tick(machine *m) {
        made_packets(&m->stream, "mtc:%" PRIu64, m->time_ns += MADE_MTC_NS);
}

static void switch_threads(machine *m) {
        tick(m);
        m->switches[m->n_switches++] =
                (ptd_switch){ .time_ns = m->time_ns + 10, .pid = 10, .tid = m->tid, .out = true };
        m->tid = 10 + (int32_t) machine_pick(m, 3);
        m->switches[m->n_switches++] = (ptd_switch){ .time_ns = m->time_ns + 20, .pid = 10, .tid = m->tid };
        tick(m);
}

static void disturb(machine *m) {
        unsigned what = machine_pick(m, 400);

        if (what < 8)
                tick(m);
        else if (what < 40 && m->counts_cycles)
                made_packets(&m->stream, "cyc:%u", 1U << machine_pick(m, 14));
        else if (what < 48)
                made_packets(&m->stream, "pad");
        else if (what < 50) {
                interrupt(m);
                if (m->is_shared)
                        switch_threads(m);
                put_address(m, ppt_tip_pge);
        } else if (what == 50) {
                put_address(m, ppt_fup);
                jump_anywhere(m, ppt_tip);
        } else if (what == 51 && (!m->is_shared || machine_pick(m, 5) == 0)) {
                flush_bits(m);
                made_packets(&m->stream, "sync:%" PRIu64 ",%" PRIx64, m->time_ns, here(m));
                m->n_calls = 0;
        }
}

static ptd_bundle *run(machine *m) {
        ptd_bundle *bundle = made_bundle();

        m->stream = made_stream_new();
        m->time_ns = 1000;
        m->tid = 10;
        write_program(m);
        made_packets(&m->stream, "sync:1000");
        put_address(m, ppt_tip_pge);
        for (unsigned i = 0; i < N_STEPS; i++) {
                disturb(m);
                execute(m);
        }
        interrupt(m);
        tick(m);

        made_mapping(bundle, made_process(bundle, 10), MACHINE_BASE, m->code,
                     m->program[N_INSTRUCTIONS].offset);
        return bundle;
}

ptd_bundle *machine_run_alone(machine *m, uint64_t seed) {
        ptd_bundle *bundle;

        *m = (machine){ .seed = seed, .defers = seed % 2 == 0, .counts_cycles = seed % 3 == 0 };
        bundle = run(m);
        bundle->processes[0].tasks[0].stream.packets = made_stream_finish(&m->stream);
        return bundle;
}

ptd_bundle *machine_run_shared(machine *m, uint64_t seed, bool defers_targets) {
        ptd_bundle *bundle;

        *m = (machine){
                .seed = seed, .defers = defers_targets, .counts_cycles = seed % 4 < 2, .is_shared = true
        };
        m->switches[m->n_switches++] = (ptd_switch){ .time_ns = 900, .pid = 10, .tid = 10 };
        bundle = run(m);
        made_task(bundle->processes, 11);
        made_task(bundle->processes, 12);
        made_cpu_of(bundle, made_stream_finish(&m->stream), m->switches, m->n_switches);
        return bundle;
}

unsigned machine_rounds(void) {
        const char *text = getenv("PTD_TEST_ROUNDS");

        return text ? strtoul(text, NULL, 10) : 40;
}

void machine_check_exact(const machine *m, const ptd_bundle *bundle) {
        ptd_trace *trace = made_open(bundle, (ptd_trace_options){});

        for (size_t i = 0; i < ptd_trace_thread_count(trace); i++) {
                ptd_thread *thread = ptd_trace_thread(trace, i);
                made_items all = made_scan(thread, (ptd_scan_options){ .level = PTD_SCAN_ALL });
                size_t at = 0, wrong = 0;

                for (size_t step = 0; step < m->n_ran; step++) {
                        while (at < all.count && all.items[at].kind != PTD_ITEM_INSTRUCTION)
                                at++;
                        if (m->ran_by[step] == ptd_thread_tid(thread))
                                wrong += at == all.count || all.items[at++].address != m->ran[step];
                }
                for (; at < all.count; at++)
                        wrong += all.items[at].kind == PTD_ITEM_INSTRUCTION;
                CHECK_EQUAL(wrong, 0);
                free(all.items);
        }
        made_close(trace);
}

/* Where in what ran a run of items lies, from an index on; or SIZE_MAX. */
static size_t find_run(const machine *m, size_t from, const uint64_t *addresses, size_t count) {
        for (size_t at = from; at + count <= m->n_ran; at++)
                if (memcmp(m->ran + at, addresses, count * sizeof(*addresses)) == 0)
                        return at;
        return SIZE_MAX;
}

size_t machine_check_nothing_invented(const machine *m, const ptd_bundle *bundle) {
        ptd_trace *trace = made_open(bundle, (ptd_trace_options){});
        made_items all = made_scan(ptd_trace_thread(trace, 0), (ptd_scan_options){ .level = PTD_SCAN_ALL });
        size_t at = 0, count = 0, total = 0;
        uint64_t addresses[N_STEPS];

        for (size_t i = 0; i <= all.count && at != SIZE_MAX; i++)
                if (i == all.count || ptd_item_is_gap(&all.items[i]) ||
                    (count == N_STEPS && all.items[i].kind == PTD_ITEM_INSTRUCTION)) {
                        at = find_run(m, at, addresses, count);
                        at += at != SIZE_MAX ? count : 0;
                        total += PTD_EXCHANGE(count, 0);
                } else if (all.items[i].kind == PTD_ITEM_INSTRUCTION)
                        addresses[count++] = all.items[i].address;
        CHECK(at != SIZE_MAX);
        free(all.items);
        made_close(trace);
        return total;
}

void machine_damage(machine *m, ptd_blob *blob, unsigned count) {
        static const uint8_t telling[] = { 0x00, 0x01, 0x02, 0x06, 0x0d, 0x19, 0x1d,
                                           0x2d, 0x31, 0x3d, 0x59, 0x99, 0xf3 };
        uint8_t *bytes = (uint8_t *) blob->data;

        while (count-- > 0) {
                size_t at = machine_pick(m, blob->size - 1);
                unsigned how = machine_pick(m, 4);

                if (how == 0)
                        bytes[at] ^= 1 << machine_pick(m, 8);
                else if (how == 1)
                        memcpy(bytes + at, (uint8_t[]){ 0x02, 0xf3 }, 2);
                else
                        bytes[at] = telling[machine_pick(m, sizeof(telling))];
        }
}
