/* What a round of the known program really runs, as the CPU reports it when it single-steps. That owes
 * nothing to Intel PT or to the decoder. */
#pragma once

#include "ctl/doctor/known-program.h"

/* The address of each instruction. A zeroed one is empty; its owner frees the addresses. */
typedef struct ctl_stepped_round {
        uint64_t *addresses;
        size_t count;
} ctl_stepped_round;

/* Stepping is slow, so a round that is filled in already stays as it is. */
int ctl_single_step_round(ctl_workload workload, ctl_stepped_round *round, ptd_error *err);
