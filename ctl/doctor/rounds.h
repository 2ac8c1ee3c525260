/* Compares a thread of the known program, as it was decoded, with single-stepping. */
#pragma once

#include "ctl/doctor/single-step.h"
#include "lib/decode/timeline/scan.h"

typedef struct ctl_rounds {
        uint64_t exact;        /* rounds that were equal from start to end */
        uint64_t instructions; /* in those */
        uint64_t gaps;
        uint64_t cpu_changes;
        bool wrapped; /* a ring, so that the oldest rounds may be missing without a gap */
} ctl_rounds;

/* Adds to *sum, and fills in the truth if it is empty. Fails if an instruction is wrong, or if some of the
 * rounds that ran are missing for no reason. */
int ctl_rounds_check(ptd_trace *trace, pid_t tid, ctl_workload workload, ctl_stepped_round *truth,
                     unsigned rounds_run, ctl_rounds *sum, ptd_error *finding);
