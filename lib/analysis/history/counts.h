/* What decoding a whole bundle finds: items, gaps and times for each thread. */
#pragma once

#include "lib/decode/timeline/scan.h"

typedef struct ptd_thread_counts {
        ptd_thread *thread;
        ptd_thread_stats stats;
        uint64_t events, errors, items; /* sums over the kinds */
        uint64_t gaps;                  /* errors, and events at which instructions may be missing */
} ptd_thread_counts;

typedef struct ptd_counts {
        const ptd_bundle *bundle;
        bool sampled;
        ptd_trace_stats stats;
        ptd_thread_counts *threads; /* those that were asked for */
        size_t n_threads;
        ptd_thread_counts total; /* of all threads */
        uint64_t end_ns;         /* what each thread's history is measured back from; 0 if unknown */
        bool triggered;          /* end_ns is the event, and the history may go on after it */
        uint64_t elapsed_ns;     /* that decoding took */
} ptd_counts;

/* Lists only one thread, unless that is NULL. The total is that of all threads either way. Items are counted
 * between the two times, of which 0 is open-ended; bytes and time slices are those of the whole bundle. */
int ptd_counts_gather(ptd_trace *trace, const ptd_thread *only, uint64_t since_ns, uint64_t until_ns,
                      ptd_counts *ret, ptd_error *err);

/* How far a thread's history reaches back from end_ns. */
static inline uint64_t ptd_counts_history_ns(const ptd_counts *counts, const ptd_thread_counts *t) {
        return t->stats.first_ns != 0 ? counts->end_ns - PTD_MIN(t->stats.first_ns, counts->end_ns) : 0;
}

void ptd_counts_clear(ptd_counts *counts);
