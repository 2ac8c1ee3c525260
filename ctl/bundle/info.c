#include "ctl/bundle/info.h"

#include <time.h>

#include "ctl/offline.h"
#include "ctl/output.h"
#include "lib/base/map.h"
#include "lib/base/units.h"
#include "lib/format/records.h"

static void widen(ptd_thread_stats *stats, uint64_t first_ns, uint64_t last_ns) {
        if (first_ns > 0 && (stats->first_ns == 0 || first_ns < stats->first_ns))
                stats->first_ns = first_ns;
        stats->last_ns = PTD_MAX(stats->last_ns, last_ns);
}

static void sum_kinds(ctl_thread_info *t) {
        for (int event = 0; event < PTD_EVENT_COUNT; event++) {
                t->events += t->stats.events[event];
                if (ptd_item_is_gap(&(ptd_item){ .kind = PTD_ITEM_EVENT, .event = event }))
                        t->gaps += t->stats.events[event];
        }
        for (int fault = 0; fault < PTD_FAULT_COUNT; fault++)
                t->errors += t->stats.faults[fault];
        t->gaps += t->errors;
        t->items = t->stats.instructions + t->events + t->errors;
}

static void add_to_total(ctl_thread_info *total, const ctl_thread_info *t) {
        for (int event = 0; event < PTD_EVENT_COUNT; event++)
                total->stats.events[event] += t->stats.events[event];
        for (int fault = 0; fault < PTD_FAULT_COUNT; fault++)
                total->stats.faults[fault] += t->stats.faults[fault];
        total->stats.instructions += t->stats.instructions;
        total->stats.executions += t->stats.executions;
        total->samples += t->samples;
        widen(&total->stats, t->stats.first_ns, t->stats.last_ns);
}

static int count_samples(ctl_info *info, ptd_error *err) {
        PTD_AUTO(ptd_map_clear) ptd_map by_tid = { 0 };

        PTD_FOREACH(t, info->threads, info->n_threads) {
                ptd_map_entry *entry = ptd_map_ensure(&by_tid, ptd_thread_tid(t->thread));

                if (!entry)
                        return ptd_error_oom(err);
                entry->pointer = t;
        }

        PTD_FOREACH(cpu, info->bundle->cpus, info->bundle->n_cpus) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);) {
                        ctl_thread_info *t = ptd_map_get(&by_tid, sample.tid);

                        if (t) {
                                t->samples++;
                                widen(&t->stats, sample.time_ns, sample.time_ns);
                        }
                }
        }
        return 0;
}

static int count_threads(ptd_trace *trace, ctl_info *info, ptd_error *err) {
        size_t count = ptd_trace_thread_count(trace);
        PTD_AUTO(ptd_freep) ptd_thread_stats *stats = calloc(count + 1, sizeof(*stats));
        int r;

        info->threads = calloc(count + 1, sizeof(*info->threads));
        if (!stats || !info->threads)
                return ptd_error_oom(err);

        r = ptd_trace_count(trace, &info->stats, stats, err);
        if (r < 0)
                return r;

        for (size_t i = 0; i < count; i++)
                info->threads[i] =
                        (ctl_thread_info){ .thread = ptd_trace_thread(trace, i), .stats = stats[i] };
        info->n_threads = count;
        return count_samples(info, err);
}

int ctl_info_gather(ptd_trace *trace, ctl_info *ret, ptd_error *err) {
        PTD_AUTO(ctl_info_clear) ctl_info info = { .bundle = ptd_trace_bundle(trace) };
        uint64_t start_ns = ptd_now_ns(CLOCK_MONOTONIC);
        ptd_thread *only = NULL;
        size_t kept = 0;
        int r;

        r = ctl_named_thread(trace, &only, err) ?: count_threads(trace, &info, err);
        if (r < 0)
                return r;

        PTD_FOREACH(t, info.threads, info.n_threads) {
                add_to_total(&info.total, t);
                sum_kinds(t);
                if (!only || t->thread == only)
                        info.threads[kept++] = *t;
        }
        sum_kinds(&info.total);
        info.n_threads = kept;
        info.end_ns = PTD_MAX(info.bundle->recording.end_ns, info.total.stats.last_ns);
        info.elapsed_ns = ptd_now_ns(CLOCK_MONOTONIC) - start_ns;

        *ret = info;
        info.threads = NULL;
        return 0;
}

void ctl_info_clear(ctl_info *info) {
        free(PTD_STEAL(info->threads));
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = NULL;
        PTD_AUTO(ctl_info_clear) ctl_info info = { 0 };
        int r = ctl_open_trace(operands[0], &trace, err) ?: ctl_info_gather(trace, &info, err);

        if (r < 0)
                return r;

        ctl_page();
        return ctl_common.json ? ctl_info_print_json(&info, err) : ctl_info_print_text(&info, err);
}

static const ctl_option options[] = {
        CTL_OPTIONS_FROM(ctl_thread_options),
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

CTL_VERB(info) = {
        .name = "info",
        .group = CTL_GROUP_READ,
        .rank = 15,
        .operands = "BUNDLE",
        .summary = "Decode everything, and count what each thread ran",
        .description = "HISTORY is how far back from the snapshot a thread's trace reaches. RUNS counts its "
                       "continuous stays on a CPU, and GAPS the places where instructions may be missing.",
        .example = "ptctl info /var/lib/ptd/run1",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
