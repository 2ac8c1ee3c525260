/* What is behind ptd_trace and ptd_thread, for the files of lib/decode. */
#pragma once

#include "lib/decode/timeline/cache.h"
#include "lib/decode/timeline/call-filter.h"
#include "lib/bundle/pauses.h"
#include "lib/decode/timeline/scan.h"
#include "lib/decode/timeline/timeline.h"

struct ptd_thread {
        ptd_trace *trace;
        const ptd_process *process;
        const ptd_task *task;
        ptd_timeline timeline;
};

struct ptd_trace {
        /* Fixed once it is open, so that any job may read them. */
        ptd_bundle *bundle;
        ptd_trace_options options;
        ptd_guards guards;
        ptd_timing timing;
        ptd_survey_options survey_options;
        struct pt_config ipt_config;
        bool may_defer_targets;
        ptd_spaces spaces;
        ptd_pauses pauses;
        char **warnings;
        size_t n_warnings;
        ptd_thread *threads;
        size_t n_threads;
        ptd_map thread_by_id, thread_by_tid;
        ptd_track *tracks; /* but their indexes grow */
        size_t n_tracks;
        uint64_t trace_bytes;
        uint64_t switches_known_from_ns; /* on all CPUs */

        ptd_graph graph;
        ptd_pool pool;
        ptd_worker **workers; /* one for each of the pool's */
        ptd_cache cache;
        ptd_sieve sieve;
        uint64_t clock_resolution_ns; /* once it is measured */
        bool clock_measured;
        uint64_t work_bytes; /* of trace, each time that it was surveyed or decoded but for counting */
};

/* Only the pool's worker of that number may ask. NULL if memory is short. */
ptd_worker *ptd_trace_worker(ptd_trace *trace, unsigned number);
/* Surveys a segment that the index has reached. The result lasts until the next survey or decoding. */
int ptd_trace_survey(ptd_trace *trace, const ptd_track *track, size_t number, const ptd_survey **ret);
/* Puts a failure of decoding into words, and returns it. */
int ptd_trace_explain(int code, ptd_error *err);

/* Makes the tracks, and gives each thread its stays. */
int ptd_trace_lay_tracks(ptd_trace *trace);
