/* The inside of a ptd_analysis: indexes that are built once and serve every thread. */
#pragma once

#include "lib/analysis/stack/calls.h"
#include "lib/format/records.h"
#include "lib/symbols/places.h"

/* A time that a thread spent off the CPU. */
typedef struct ptd_absence {
        int32_t pid, tid;
        uint64_t from_ns, until_ns; /* until_ns is 0 if the thread never came back */
        bool preempted;
} ptd_absence;

struct ptd_analysis {
        ptd_trace *trace;
        const ptd_bundle *bundle;
        ptd_symbols *symbols;
        ptd_places places;
        struct ptd_tape *tape; /* made when first needed */
        /* Both are sorted by thread, then time. */
        ptd_absence *absences;
        size_t n_absences;
        ptd_sample *samples;
        size_t n_samples;
};

static inline bool ptd_analysis_is_sampled(const ptd_analysis *analysis) {
        return analysis->bundle->type == PTD_BUNDLE_SAMPLE;
}

#define ptd_cursor_failure(err, code) ptd_error_set((err), (code), "Cannot decode the trace: %m")

/* A thread's share of each index, oldest first. These return the count. */
size_t ptd_analysis_absences(const ptd_analysis *analysis, const ptd_thread *thread,
                             const ptd_absence **ret);
size_t ptd_analysis_samples(const ptd_analysis *analysis, const ptd_thread *thread, const ptd_sample **ret);
