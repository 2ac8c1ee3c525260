/* The inside of a ptd_analysis: indexes that are built once and serve every thread. */
#pragma once

#include "lib/analysis/history/extent.h"
#include "lib/analysis/stack/calls.h"
#include "lib/symbols/places.h"

/* A time that a thread spent off the CPU. */
typedef struct ptd_off_cpu {
        int32_t pid, tid;
        uint64_t from_ns, until_ns; /* until_ns is 0 if the thread never came back */
        bool preempted;
} ptd_off_cpu;

struct ptd_analysis {
        ptd_trace *trace;
        const ptd_bundle *bundle;
        ptd_symbols *symbols;
        ptd_places places;
        struct ptd_call_buffer *call_buffer; /* made when first needed */
        ptd_off_cpu *off_cpu;                /* sorted by thread, then time */
        size_t n_off_cpu;
};

/* A thread's times off the CPU, oldest first. Returns the count. */
size_t ptd_analysis_off_cpu(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_off_cpu **ret);
