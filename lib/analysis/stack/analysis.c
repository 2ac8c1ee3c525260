#include "lib/analysis/stack/analysis.h"

#include "lib/analysis/stack/call-buffer.h"
#include "lib/base/bisect.h"

/* For switches, absences and samples. A tid alone may have been used by several processes in turn. */
#define THREAD_KEY(record) ((uint64_t) (uint32_t) (record)->pid << 32 | (uint32_t) (record)->tid)

static int compare_switches(const void *left, const void *right) {
        const ptd_switch *a = left, *b = right;

        if (THREAD_KEY(a) != THREAD_KEY(b))
                return PTD_COMPARE(THREAD_KEY(a), THREAD_KEY(b));
        return a->time_ns != b->time_ns ? PTD_COMPARE(a->time_ns, b->time_ns) : PTD_COMPARE(b->out, a->out);
}

static int gather_switches(const ptd_bundle *bundle, ptd_switch **all, size_t *n_all) {
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
                size_t count = 0;

                if (ptd_switches_parse(&cpu->switches, &switches, &count) < 0)
                        return -ENOMEM;
                PTD_FOREACH(one, switches, count) {
                        ptd_switch *copy = PTD_APPEND(*all, *n_all);

                        if (!copy)
                                return -ENOMEM;
                        *copy = *one;
                }
        }
        PTD_SORT(*all, *n_all, compare_switches);
        return 0;
}

static int index_absences(ptd_analysis *analysis) {
        PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
        size_t count = 0;

        if (gather_switches(analysis->bundle, &switches, &count) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < count; i++) {
                const ptd_switch *out = &switches[i];
                const ptd_switch *next =
                        i + 1 < count && THREAD_KEY(out + 1) == THREAD_KEY(out) ? out + 1 : NULL;
                ptd_absence *absence;

                /* Between two switches out, the record of the thread's return was overwritten. */
                if (!out->out || (next && next->out))
                        continue;
                absence = PTD_APPEND(analysis->absences, analysis->n_absences);
                if (!absence)
                        return -ENOMEM;
                *absence = (ptd_absence){ out->pid, out->tid, out->time_ns, next ? next->time_ns : 0,
                                          out->preempted };
        }
        return 0;
}

static int compare_samples(const void *left, const void *right) {
        const ptd_sample *a = left, *b = right;

        return PTD_COMPARE(THREAD_KEY(a), THREAD_KEY(b)) ?: PTD_COMPARE(a->time_ns, b->time_ns);
}

static int index_samples(ptd_analysis *analysis) {
        PTD_FOREACH(cpu, analysis->bundle->cpus, analysis->bundle->n_cpus) {
                ptd_sample sample;

                for (size_t offset = 0; ptd_samples_next(&cpu->samples, &offset, &sample);) {
                        ptd_sample *copy = PTD_APPEND(analysis->samples, analysis->n_samples);

                        if (!copy)
                                return -ENOMEM;
                        *copy = sample;
                }
        }
        PTD_SORT(analysis->samples, analysis->n_samples, compare_samples);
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
        if (index_absences(analysis) < 0 || index_samples(analysis) < 0)
                return ptd_error_oom(err);

        *ret = PTD_STEAL(analysis);
        return 0;
}

void ptd_analysis_free(ptd_analysis *analysis) {
        if (!analysis)
                return;
        ptd_tape_free(analysis->tape);
        ptd_places_clear(&analysis->places);
        ptd_symbols_free(analysis->symbols);
        free(analysis->absences);
        free(analysis->samples);
        free(analysis);
}

ptd_trace *ptd_analysis_trace(const ptd_analysis *analysis) {
        return analysis->trace;
}

ptd_symbols *ptd_analysis_symbols(const ptd_analysis *analysis) {
        return analysis->symbols;
}

static uint64_t key_of(const ptd_thread *thread) {
        ptd_absence ids = { .pid = ptd_thread_pid(thread), .tid = ptd_thread_tid(thread) };

        return THREAD_KEY(&ids);
}

size_t ptd_analysis_absences(const ptd_analysis *analysis, const ptd_thread *thread,
                             const ptd_absence **ret) {
        const ptd_absence *all = analysis->absences;
        size_t first = PTD_BISECT(i, 0, analysis->n_absences, THREAD_KEY(&all[i]) < key_of(thread));
        size_t end = PTD_BISECT(i, first, analysis->n_absences, THREAD_KEY(&all[i]) == key_of(thread));

        *ret = first < end ? &all[first] : NULL;
        return end - first;
}

size_t ptd_analysis_samples(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_sample **ret) {
        const ptd_sample *all = analysis->samples;
        size_t first = PTD_BISECT(i, 0, analysis->n_samples, THREAD_KEY(&all[i]) < key_of(thread));
        size_t end = PTD_BISECT(i, first, analysis->n_samples, THREAD_KEY(&all[i]) == key_of(thread));

        *ret = first < end ? &all[first] : NULL;
        return end - first;
}

uint64_t ptd_clock_resolution_ns(const ptd_analysis *analysis) {
        return ptd_analysis_is_sampled(analysis) ? analysis->bundle->recording.sample_period_ns
                                                 : ptd_trace_clock_resolution_ns(analysis->trace);
}
