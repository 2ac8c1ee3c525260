/* Calls, instructions and time for each function. */
#pragma once

#include "lib/analysis/stack/calls.h"

typedef struct ptd_cost {
        uint64_t count; /* instructions, or samples */
        uint64_t time_ns;
        uint64_t off_cpu_ns; /* a part of time_ns */
} ptd_cost;

typedef struct ptd_profile_row {
        const ptd_function *function; /* NULL in a row that is not used */
        uint64_t calls;               /* that began in what was added; none in a sampled bundle */
        ptd_cost self;
        ptd_cost total; /* with the callees; what a recursion ran counts once */

        /* While adding. */
        uint32_t open_calls;
        uint64_t last_inside; /* the paired_bytes up to which calls lie within one of its own */
        uint64_t stretch;     /* in which it was last called; they count from 1 */
        ptd_cost total_before_stretch;
} ptd_profile_row;

typedef struct ptd_gap_count {
        const char *cause;
        uint64_t count;
} ptd_gap_count;

/* A zeroed one is empty. */
typedef struct ptd_profile {
        ptd_profile_row *rows; /* by function id */
        size_t n_rows;
        ptd_cost all;
        uint64_t gaps;
        ptd_gap_count *causes; /* the first few */
        size_t n_causes;

        /* While adding. */
        uint64_t stretch, paired_bytes;
        uint64_t sample_period_ns; /* 0 for instructions */
        ptd_cost counted;
} ptd_profile;

void ptd_profile_clear(ptd_profile *profile);

int ptd_profile_add_thread(ptd_profile *profile, ptd_analysis *analysis, ptd_thread *thread,
                           ptd_window window, ptd_error *err);
/* Adds one call, with the instruction that made it. */
int ptd_profile_add_call(ptd_profile *profile, ptd_analysis *analysis, ptd_thread *thread,
                         const ptd_call *call, ptd_error *err);

typedef enum ptd_profile_order {
        PTD_BY_SELF_TIME,
        PTD_BY_TOTAL_TIME,
        PTD_BY_CALLS,
        PTD_BY_SELF_COUNT,
} ptd_profile_order;

/* Puts the largest first, and drops the rows that are not used. Nothing can be added afterwards. */
void ptd_profile_sort(ptd_profile *profile, ptd_profile_order order);
