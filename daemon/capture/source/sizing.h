/* How large a recording's rings are. docs/guide/sizing.md has the same rules for users. */
#pragma once

#include "daemon/capture/options.h"
#include "daemon/capture/perf/budget.h"
#include "lib/base/error.h"

/* What the hit of a function trigger takes of its thread's stack. */
#define PTD_HIT_STACK_BYTES (31 * PTD_KIB)

/* 0 without triggers that the kernel reports. */
static inline uint64_t ptd_trigger_ring_bytes(const ptd_recorder_options *options) {
        if (options->n_functions > 0)
                return 128 * PTD_KIB;
        return options->on_crash || options->on_exit ? 16 * PTD_KIB : 0;
}
/* For a CPU outside the target's cpuset, until ptd hears that this has changed. */
#define PTD_SPARE_TRACE_BYTES (64 * PTD_KIB)

/* The rings that a start would open. */
typedef struct ptd_ring_plan {
        size_t n_cpus;
        size_t n_spare_cpus; /* of those, outside the cpuset */
        size_t n_threads;    /* with a PT ring each; 0 if the rings are per CPU */
        uint64_t trigger_bytes;
        unsigned switch_ring_divisor;
        uint64_t max_default_bytes;
        bool samples;          /* are records, so their spare rings are as small as those of switches */
        bool contiguous;       /* the PT unit needs each ring in one piece of physical memory */
        uint64_t joined_bytes; /* the size of the per-CPU PT rings that it would share, or 0 */
} ptd_ring_plan;

/* The other rings follow from the size of a trace or sample ring. */
uint64_t ptd_switch_ring_bytes(unsigned divisor, uint64_t buffer_bytes);
uint64_t ptd_sideband_ring_bytes(uint64_t buffer_bytes);
/* What the start would charge, header pages included. */
uint64_t ptd_ring_plan_cost(const ptd_ring_plan *plan, uint64_t buffer_bytes);

/* Checks the size that was asked for, or with 0 picks a fair share. limit_bytes is the recording's own, or
 * 0. */
int ptd_ring_plan_choose(const ptd_ring_plan *plan, uint64_t asked_bytes, const ptd_budget *budget,
                         uint64_t limit_bytes, uint64_t *ret, ptd_error *err);
