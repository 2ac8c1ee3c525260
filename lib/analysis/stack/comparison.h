/* What the slowest call of a function did that the median call did not. */
#pragma once

#include "lib/analysis/stack/divergence.h"
#include "lib/analysis/stack/profile.h"

enum {
        PTD_SLOWEST,
        PTD_MEDIAN,
        PTD_SIDES
};

/* One function's own share of both calls. */
typedef struct ptd_difference {
        const ptd_function *function;
        uint64_t calls[PTD_SIDES];
        ptd_cost self[PTD_SIDES];
} ptd_difference;

/* Zero all but the analysis and found.name, and add threads to `found`. */
typedef struct ptd_comparison {
        ptd_analysis *analysis;
        ptd_slowest found;

        const ptd_timed_call *sides[PTD_SIDES]; /* there may be no median */
        ptd_difference *differences;            /* the largest first */
        size_t n_differences;
        ptd_divergence divergence;
} ptd_comparison;

void ptd_comparison_clear(ptd_comparison *c);

/* Fills in the rest. At least one call must have been found. */
int ptd_comparison_finish(ptd_comparison *c, ptd_error *err);
