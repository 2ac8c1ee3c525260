/* How recordings with PT rings for each CPU share the unit.
 *
 * The kernel allows one PT event on each CPU, or else one on each task for each CPU, and never both kinds on
 * one machine. So a recording that is alone filters the CPUs' events by its cgroup, unrelated recordings
 * each follow their own tasks, and one whose target lies within another's reads that one's rings. */
#pragma once

#include "daemon/capture/process/target.h"

/* Events on tasks take a descriptor, 1 KiB of the kernel's memory and an interrupt at each stop. */
#define PTD_MAX_TASK_EVENTS 65536

typedef enum ptd_tracing_mode {
        PTD_TRACING_NONE, /* it only keeps its history */
        PTD_TRACING_CPUS,
        PTD_TRACING_TASKS,
        PTD_TRACING_BORROWED,
} ptd_tracing_mode;

typedef struct ptd_share {
        /* Given. */
        const ptd_target *target;
        size_t n_threads;
        bool paused;

        /* Decided. */
        bool foreign; /* the rings also trace others than the target */
        ptd_tracing_mode tracing;
        size_t lender; /* the index of the one that has the rings */
        char *cgroup;  /* that holds all that the rings trace; NULL for everything */
} ptd_share;

/* Whether every task of one target is also the other's. */
bool ptd_target_contains(const ptd_target *outer, const ptd_target *inner);

/* Oldest first. max_threads is how many may have events of their own. The caller frees each cgroup, on
 * failure too. */
int ptd_shares_decide(ptd_share *shares, size_t count, size_t max_threads);
