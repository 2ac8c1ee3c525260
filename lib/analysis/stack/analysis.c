#include "lib/analysis/stack/analysis.h"

#include "lib/analysis/stack/call-buffer.h"
#include "lib/base/bisect.h"
#include "lib/bundle/schedule.h"

/* A tid alone may have been used by several processes in turn. */
#define THREAD_KEY(record) ((uint64_t) (uint32_t) (record)->pid << 32 | (uint32_t) (record)->tid)

static int compare_off_cpu(const void *left, const void *right) {
        const ptd_off_cpu *a = left, *b = right;

        return PTD_COMPARE(THREAD_KEY(a), THREAD_KEY(b)) ?: PTD_COMPARE(a->from_ns, b->from_ns);
}

/* The decoder's own schedule will not do: it moves the edges of time slices to fit the packets. */
static int index_off_cpu(ptd_analysis *analysis) {
        PTD_AUTO(ptd_schedule_clear) ptd_schedule schedule = { 0 };

        if (ptd_schedule_init(&schedule, analysis->bundle) < 0)
                return -ENOMEM;

        PTD_FOREACH(thread, schedule.threads, schedule.n_threads)
                for (size_t i = 0; i < thread->n_slices; i++) {
                        const ptd_time_slice *slice = thread->slices[i];
                        ptd_off_cpu *interval;
                        uint64_t until_ns;

                        if (!ptd_scheduled_thread_absent_after(thread, i, &until_ns))
                                continue;
                        interval = PTD_APPEND(analysis->off_cpu, analysis->n_off_cpu);
                        if (!interval)
                                return -ENOMEM;
                        *interval = (ptd_off_cpu){ thread->process->pid, thread->task->tid, slice->until_ns,
                                                   until_ns == PTD_NEVER ? 0 : until_ns, slice->preempted };
                }
        PTD_SORT(analysis->off_cpu, analysis->n_off_cpu, compare_off_cpu);
        return 0;
}

int ptd_analysis_new(ptd_trace *trace, ptd_analysis **ret, ptd_error *err) {
        PTD_AUTO(ptd_analysis_freep) ptd_analysis *analysis = calloc(1, sizeof(*analysis));
        int r;

        if (!analysis)
                return ptd_error_oom(err);
        analysis->trace = trace;
        analysis->bundle = ptd_trace_bundle(trace);

        r = ptd_symbols_new(analysis->bundle, &analysis->symbols, err);
        if (r < 0)
                return r;
        analysis->places.symbols = analysis->symbols;
        if (index_off_cpu(analysis) < 0)
                return ptd_error_oom(err);

        *ret = PTD_STEAL(analysis);
        return 0;
}

void ptd_analysis_free(ptd_analysis *analysis) {
        if (!analysis)
                return;
        ptd_call_buffer_free(analysis->call_buffer);
        ptd_places_clear(&analysis->places);
        ptd_symbols_free(analysis->symbols);
        free(analysis->off_cpu);
        free(analysis);
}

ptd_trace *ptd_analysis_trace(const ptd_analysis *analysis) {
        return analysis->trace;
}

ptd_symbols *ptd_analysis_symbols(const ptd_analysis *analysis) {
        return analysis->symbols;
}

static uint64_t key_of(const ptd_thread *thread) {
        ptd_off_cpu ids = { .pid = ptd_thread_pid(thread), .tid = ptd_thread_tid(thread) };

        return THREAD_KEY(&ids);
}

size_t ptd_analysis_off_cpu(const ptd_analysis *analysis, const ptd_thread *thread,
                            const ptd_off_cpu **ret) {
        const ptd_off_cpu *all = analysis->off_cpu;
        size_t first = PTD_BISECT(i, 0, analysis->n_off_cpu, THREAD_KEY(&all[i]) < key_of(thread));
        size_t end = PTD_BISECT(i, first, analysis->n_off_cpu, THREAD_KEY(&all[i]) == key_of(thread));

        *ret = first < end ? &all[first] : NULL;
        return end - first;
}

uint64_t ptd_clock_resolution_ns(const ptd_analysis *analysis) {
        return ptd_trace_clock_resolution_ns(analysis->trace);
}
