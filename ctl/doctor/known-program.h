/* The program that `doctor` records: a child of ptctl whose threads each run one round of instructions many
 * times. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* Each has a thread, and a round whose code no other runs. */
typedef enum ctl_workload {
        CTL_WORK_PLAIN, /* the main thread's, after the others have ended */
        CTL_WORK_SHARING,
        CTL_WORK_SHARING_TOO, /* these two take turns on one CPU */
        CTL_WORK_MIGRATING,
        CTL_WORK_RETPOLINES,
        CTL_WORK_SIGNALS,
        CTL_N_WORKLOADS,
} ctl_workload;

typedef struct ctl_plan {
        unsigned rounds[CTL_N_WORKLOADS];
        bool crashes; /* at the end, with SIGILL at ctl_known_crash() and no core dump */
} ctl_plan;

typedef struct ctl_known_program {
        pid_t pid;   /* 0 once it has ended */
        pid_t *tids; /* by workload; the child fills them in */
} ctl_known_program;

/* Leaves the child stopped, for ctl_command_finish(). */
int ctl_known_program_spawn(ctl_known_program *program, const ctl_plan *plan, ptd_error *err);
/* Ends the child, if it still runs. */
void ctl_known_program_clear(ctl_known_program *program);

/* Runs one round in the calling thread. */
void ctl_known_round_run(ctl_workload workload);
/* The first instruction of a workload's round, and the last of any. */
uint64_t ctl_known_round_start(ctl_workload workload);
uint64_t ctl_known_round_end(void);

void ctl_known_crash(void);
