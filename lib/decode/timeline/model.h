/* What is behind ptd_trace and ptd_thread, for the files that implement scan.h and the public headers. */
#pragma once

#include <ptd/trace.h>

#include "lib/decode/timeline/cache.h"
#include "lib/decode/timeline/call-filter.h"
#include "lib/decode/timeline/samples.h"
#include "lib/decode/timeline/timeline.h"

struct ptd_thread {
        ptd_trace *trace;
        const ptd_process *process;
        const ptd_task *task;
        ptd_timeline timeline;
        ptd_sample_list samples; /* a thread that has any has an empty timeline */
};

struct ptd_trace {
        ptd_bundle *bundle;
        ptd_trace_options options;
        char **warnings;
        size_t n_warnings;
        ptd_thread *threads; /* under the schedule's numbers */
        size_t n_threads;

        ptd_tracks tracks;
        ptd_sample_index samples;
        ptd_engines engines;
        ptd_jobs jobs;
        ptd_cache cache;
        ptd_call_filter filter;
        ptd_leaps leaps;
        uint64_t clock_resolution_ns; /* once it is measured */
        bool clock_measured;
};

/* NULL for NULL. */
static inline ptd_thread *ptd_trace_thread_of(const ptd_trace *trace, const ptd_scheduled_thread *thread) {
        return thread ? &trace->threads[thread - trace->tracks.schedule.threads] : NULL;
}

/* Puts a failure of decoding into words, and returns it. */
int ptd_trace_explain(int code, ptd_error *err);
