#include "ctl/doctor/rounds.h"

#include <inttypes.h>

typedef struct round_check {
        const uint64_t *truth;
        size_t length;
        size_t position; /* in the truth; 0 between rounds */
        int32_t cpu;
        ctl_rounds found;
        ptd_error *finding;
} round_check;

static int refuse_foreign_round(const round_check *c, uint64_t address) {
        for (ctl_workload other = 0; other < CTL_N_WORKLOADS; other++)
                if (address == ctl_known_round_start(other))
                        return ptd_error_set(c->finding, -EILSEQ,
                                             "The decode is wrong: after round %" PRIu64
                                             ", a thread has instructions that another ran, from 0x%" PRIx64,
                                             c->found.exact, address);
        return 0;
}

static int compare_item(round_check *c, const ptd_item *item) {
        if (item->kind == PTD_ITEM_ERROR && item->fault != PTD_FAULT_UNATTRIBUTED)
                return ptd_error_set(c->finding, -EILSEQ,
                                     "The test program's trace fails at 0x%" PRIx64 ": %s", item->address,
                                     item->cause ?: ptd_fault_name(item->fault));

        /* Real hardware may overflow, or switch threads faster than its clock ticks. That costs a round, but
         * is no wrong answer. */
        if (ptd_item_is_gap(item)) {
                c->position = 0;
                c->found.gaps++;
        }
        if (item->kind != PTD_ITEM_INSTRUCTION)
                return 0;

        if (item->address == c->truth[c->position])
                c->position++;
        else if (c->position > 0)
                return ptd_error_set(c->finding, -EILSEQ,
                                     "The decode is wrong: instruction %zu of round %" PRIu64
                                     " ran at 0x%" PRIx64 ", not at 0x%" PRIx64,
                                     c->position + 1, c->found.exact + 1, c->truth[c->position],
                                     item->address);
        else
                return refuse_foreign_round(c, item->address);

        if (c->position == c->length) {
                c->position = 0;
                c->found.cpu_changes += c->found.exact++ > 0 && item->cpu != c->cpu;
                c->cpu = item->cpu;
        }
        return 0;
}

static int compare_items(const ptd_item *items, size_t count, void *userdata) {
        int r = 0;

        for (size_t i = 0; r == 0 && i < count; i++)
                r = compare_item(userdata, &items[i]);
        return r;
}

static bool has_wrapped(ptd_thread *thread) {
        const ptd_bundle *bundle = ptd_trace_bundle(ptd_thread_trace(thread));

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (cpu->stream.wrapped || cpu->switches_wrapped)
                        return true;
        return ptd_thread_task(thread)->stream.wrapped;
}

int ctl_rounds_check(ptd_trace *trace, pid_t tid, ctl_workload workload, ctl_stepped_round *truth,
                     unsigned rounds_run, ctl_rounds *sum, ptd_error *finding) {
        ptd_thread *thread = ptd_trace_find_thread(trace, tid);
        round_check c = { .finding = finding };
        int r;

        if (!thread)
                return ptd_error_set(finding, -ENODATA, "The snapshot lacks a thread of the test program");
        r = ctl_single_step_round(workload, truth, finding);
        if (r < 0)
                return r;

        c.truth = truth->addresses;
        c.length = truth->count;
        r = ptd_thread_scan(thread, &(ptd_scan_options){ .level = PTD_SCAN_ALL }, compare_items, &c,
                            finding);
        if (r < 0)
                return r;

        sum->wrapped = sum->wrapped || has_wrapped(thread);
        if (c.found.exact > rounds_run || (c.found.exact < rounds_run && c.found.gaps == 0 && !sum->wrapped))
                return ptd_error_set(finding, -EILSEQ,
                                     "The decode has %" PRIu64 " of the test program's %u rounds",
                                     c.found.exact, rounds_run);
        sum->exact += c.found.exact;
        sum->instructions += c.found.exact * c.length;
        sum->gaps += c.found.gaps;
        sum->cpu_changes += c.found.cpu_changes;
        return 0;
}
