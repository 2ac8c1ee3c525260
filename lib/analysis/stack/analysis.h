/* What the analyses of one trace share: symbols, and who was on a CPU when. */
#pragma once

#include "lib/analysis/history/extent.h"
#include "lib/analysis/stack/call.h"
#include "lib/symbols/places.h"

typedef struct ptd_analysis {
        ptd_trace *trace;
        const ptd_bundle *bundle;
        ptd_symbols *symbols;
        ptd_places places;
        struct ptd_call_buffer *call_buffer; /* made when first needed */
        const ptd_thread *buffered_thread;   /* whose calls it has last played to their end, or NULL */
        ptd_window buffered_window;
        ptd_off_cpu_index off_cpu;
} ptd_analysis;

/* The trace must outlive the object. */
int ptd_analysis_new(ptd_trace *trace, ptd_analysis **ret, ptd_error *err);
void ptd_analysis_free(ptd_analysis *analysis);
PTD_DEFINE_CLEANUP(ptd_analysis, ptd_analysis_free)

ptd_trace *ptd_analysis_trace(const ptd_analysis *analysis);
ptd_symbols *ptd_analysis_symbols(const ptd_analysis *analysis);

/* A thread's times off the CPU, oldest first. Returns the count. */
size_t ptd_analysis_off_cpu(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_off_cpu **ret);
/* The one at a time, such as that of a PTD_CALL_OFF_CPU event, or NULL. */
const ptd_off_cpu *ptd_analysis_off_cpu_at(const ptd_analysis *analysis, const ptd_thread *thread,
                                           uint64_t time_ns);

/* How fine durations are: the usual time between clock ticks, or the sampling period. 0 without a clock. */
uint64_t ptd_clock_resolution_ns(const ptd_analysis *analysis);
