/* The branch at which a slow call took the way that cost it most, where a usual call of the function did
 * not. */
#pragma once

#include "lib/analysis/stack/slowest.h"

typedef struct ptd_path {
        ptd_item last_common; /* the branch */
        ptd_item next;        /* the first instruction that differs */
} ptd_path;

typedef struct ptd_divergence {
        bool found;
        uint64_t common_instructions; /* that the slow call had run by then; all of them if none is found */
        ptd_path paths[2];            /* the slow call's, and the usual one's */
        /* What the slow call spent each time from there until it was back on the usual way, in all. */
        uint64_t extra_ns, extra_instructions;
} ptd_divergence;

/* For an instruction trace. */
int ptd_find_divergence(ptd_analysis *analysis, const ptd_timed_call *slow, const ptd_timed_call *usual,
                        ptd_divergence *ret, ptd_error *err);
