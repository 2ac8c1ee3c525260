/* What decoding a whole bundle finds, for info and verify. */
#pragma once

#include "lib/decode/timeline/scan.h"

typedef struct ctl_thread_info {
        ptd_thread *thread;
        ptd_thread_stats stats;
        uint64_t samples;
        uint64_t events, errors, items; /* sums over the kinds */
        uint64_t gaps;                  /* errors, and events at which instructions may be missing */
} ctl_thread_info;

typedef struct ctl_info {
        const ptd_bundle *bundle;
        ptd_trace_stats stats;
        ctl_thread_info *threads; /* those that --tid selects */
        size_t n_threads;
        ctl_thread_info total; /* of all threads */
        uint64_t end_ns;       /* what each thread's history is measured back from; 0 if unknown */
        uint64_t elapsed_ns;   /* that decoding took */
} ctl_info;

int ctl_info_gather(ptd_trace *trace, ctl_info *ret, ptd_error *err);
void ctl_info_clear(ctl_info *info);

int ctl_info_print_text(const ctl_info *info, ptd_error *err);
int ctl_info_print_json(const ctl_info *info, ptd_error *err);

static inline double ctl_ratio(uint64_t part, uint64_t whole) {
        return whole > 0 ? (double) part / whole : 0;
}
