#include "lib/analysis/stack/analysis.h"

#include "lib/analysis/stack/call-buffer.h"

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
        if (ptd_off_cpu_index_init(&analysis->off_cpu, analysis->bundle) < 0)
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
        ptd_off_cpu_index_clear(&analysis->off_cpu);
        free(analysis);
}

ptd_trace *ptd_analysis_trace(const ptd_analysis *analysis) {
        return analysis->trace;
}

ptd_symbols *ptd_analysis_symbols(const ptd_analysis *analysis) {
        return analysis->symbols;
}

size_t ptd_analysis_off_cpu(const ptd_analysis *analysis, const ptd_thread *thread,
                            const ptd_off_cpu **ret) {
        return ptd_off_cpu_index_find(&analysis->off_cpu, ptd_thread_pid(thread), ptd_thread_tid(thread),
                                      ret);
}

const ptd_off_cpu *ptd_analysis_off_cpu_at(const ptd_analysis *analysis, const ptd_thread *thread,
                                           uint64_t time_ns) {
        return ptd_off_cpu_index_at(&analysis->off_cpu, ptd_thread_pid(thread), ptd_thread_tid(thread),
                                    time_ns);
}

uint64_t ptd_clock_resolution_ns(const ptd_analysis *analysis) {
        return ptd_trace_clock_resolution_ns(analysis->trace);
}
