#include "lib/analysis/history/counts.h"

#include <time.h>

#include "lib/analysis/history/time-zero.h"
#include "lib/base/units.h"

static void widen(ptd_thread_stats *stats, uint64_t first_ns, uint64_t last_ns) {
        if (first_ns > 0 && (stats->first_ns == 0 || first_ns < stats->first_ns))
                stats->first_ns = first_ns;
        stats->last_ns = PTD_MAX(stats->last_ns, last_ns);
}

static void sum_kinds(ptd_thread_counts *t) {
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

static void add_to_total(ptd_thread_counts *total, const ptd_thread_counts *t) {
        for (int event = 0; event < PTD_EVENT_COUNT; event++)
                total->stats.events[event] += t->stats.events[event];
        for (int fault = 0; fault < PTD_FAULT_COUNT; fault++)
                total->stats.faults[fault] += t->stats.faults[fault];
        total->stats.instructions += t->stats.instructions;
        total->stats.executions += t->stats.executions;
        total->stats.samples += t->stats.samples;
        widen(&total->stats, t->stats.first_ns, t->stats.last_ns);
}

static int count_threads(ptd_trace *trace, ptd_counts *counts, ptd_error *err) {
        size_t count = ptd_trace_thread_count(trace);
        PTD_AUTO(ptd_freep) ptd_thread_stats *stats = calloc(count + 1, sizeof(*stats));
        int r;

        counts->threads = calloc(count + 1, sizeof(*counts->threads));
        if (!stats || !counts->threads)
                return ptd_error_oom(err);

        r = ptd_trace_count(trace, &counts->stats, stats, err);
        if (r < 0)
                return r;

        for (size_t i = 0; i < count; i++)
                counts->threads[i] =
                        (ptd_thread_counts){ .thread = ptd_trace_thread(trace, i), .stats = stats[i] };
        counts->n_threads = count;
        return 0;
}

static int count_items(const ptd_item *items, size_t count, void *userdata) {
        ptd_thread_stats *stats = userdata;

        PTD_FOREACH(item, items, count) {
                if (item->kind == PTD_ITEM_EVENT)
                        stats->events[item->event]++;
                else if (item->kind == PTD_ITEM_ERROR)
                        stats->faults[item->fault]++;
                else
                        widen(stats, item->time_ns, item->time_ns);
                stats->instructions += item->kind == PTD_ITEM_INSTRUCTION;
                stats->samples += item->kind == PTD_ITEM_SAMPLE;
        }
        return 0;
}

static int count_window(ptd_thread_counts *t, uint64_t since_ns, uint64_t until_ns, ptd_error *err) {
        ptd_scan_options options = {
                .level = PTD_SCAN_ALL, .samples = true, .since_ns = since_ns, .until_ns = until_ns
        };

        t->stats = (ptd_thread_stats){
                .trace_bytes = t->stats.trace_bytes,
                .psb_blocks = t->stats.psb_blocks,
                .executions = t->stats.executions,
        };
        return ptd_thread_scan(t->thread, &options, count_items, &t->stats, err);
}

int ptd_counts_gather(ptd_trace *trace, const ptd_thread *only, uint64_t since_ns, uint64_t until_ns,
                      ptd_counts *ret, ptd_error *err) {
        PTD_AUTO(ptd_counts_clear)
        ptd_counts counts = { .bundle = ptd_trace_bundle(trace), .sampled = ptd_trace_is_sampled(trace) };
        uint64_t start_ns = ptd_now_ns(CLOCK_MONOTONIC);
        size_t kept = 0;
        int r;

        r = count_threads(trace, &counts, err);
        for (size_t i = 0; r == 0 && (since_ns != 0 || until_ns != 0) && i < counts.n_threads; i++)
                r = count_window(&counts.threads[i], since_ns, until_ns, err);
        if (r < 0)
                return r;

        PTD_FOREACH(t, counts.threads, counts.n_threads) {
                add_to_total(&counts.total, t);
                sum_kinds(t);
                if (!only || t->thread == only)
                        counts.threads[kept++] = *t;
        }
        sum_kinds(&counts.total);
        counts.n_threads = kept;
        counts.end_ns = ptd_triggered_ns(trace);
        counts.triggered = counts.end_ns != 0;
        if (!counts.triggered)
                counts.end_ns = PTD_MAX(counts.bundle->recording.end_ns, counts.total.stats.last_ns);
        counts.elapsed_ns = ptd_now_ns(CLOCK_MONOTONIC) - start_ns;

        *ret = counts;
        counts.threads = NULL;
        return 0;
}

void ptd_counts_clear(ptd_counts *counts) {
        free(PTD_STEAL(counts->threads));
}
