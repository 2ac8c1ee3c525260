/* The slowest and the median call of a function. */
#pragma once

#include "lib/analysis/stack/calls.h"

typedef struct ptd_timed_call {
        ptd_thread *thread;
        ptd_call call; /* it lasts until its caller goes on, so through the tail calls that it ends in */
} ptd_timed_call;

/* Zero all but the name. */
typedef struct ptd_slowest {
        const char *name; /* as for a ptd_matcher */
        uint64_t count;   /* of calls whose start was seen. Without a clock, instructions rank them. */
        ptd_timed_call slowest;
        ptd_timed_call *kept; /* those that also ended; a random sample of them if there are very many */
        size_t n_kept;
        uint64_t n_ended, random;
} ptd_slowest;

void ptd_slowest_clear(ptd_slowest *slowest);
int ptd_slowest_add_thread(ptd_slowest *slowest, ptd_analysis *analysis, ptd_thread *thread,
                           ptd_window window, ptd_error *err);
/* NULL if no call ended. Of two in the middle, the faster. */
const ptd_timed_call *ptd_slowest_median(ptd_slowest *slowest);
