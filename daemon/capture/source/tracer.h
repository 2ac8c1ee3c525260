/* The PT rings of all CPUs, with the context switches that tell whose trace they hold.
 *
 * The kernel allows one PT event on a CPU, so all per-CPU PT recordings are members of one tracer. */
#pragma once

#include "daemon/capture/host/pmu.h"
#include "daemon/capture/process/target.h"
#include "daemon/capture/source/pt-ring.h"
#include "daemon/capture/source/switch-rings.h"

/* Packets that are older than the oldest switch record cannot be given to a thread. */
#define PTD_PT_SWITCH_RING_DIVISOR 4

typedef struct ptd_tracer_member {
        const char *name;
        const ptd_target *target;
        uint64_t buffer_bytes;
} ptd_tracer_member;

/* What the events are opened with. It follows from the members. */
typedef struct ptd_tracer_setup {
        char *cgroup; /* NULL for everything */
        uint64_t cgroup_id;
        uint64_t buffer_bytes;
        bool shared; /* some member does not name every process that is traced */
} ptd_tracer_setup;

typedef struct ptd_tracer {
        /* Set by the creator. */
        ptd_pt_options pt; /* resolved */
        const ptd_pmu *pmu;
        ptd_stack_programs *stacks;
        const ptd_cpus *cpus;
        sd_event *event;
        ptd_budget *budget;
        ptd_clock clock;

        ptd_tracer_member *members;
        size_t n_members;
        ptd_tracer_setup setup;
        bool was_shared; /* so that the switch rings and kept history may still be */
        ptd_stop_count stops;

        ptd_pt_ring *rings; /* by CPU */
        ptd_switch_rings switches;
} ptd_tracer;

void ptd_tracer_free(ptd_tracer *tracer);
PTD_DEFINE_CLEANUP(ptd_tracer, ptd_tracer_free)

/* Opens the events, or reopens them if the new member needs more. Its strings and target outlive it. */
int ptd_tracer_join(ptd_tracer *tracer, ptd_tracer_member member, ptd_error *err);
/* Narrows the events if members remain and the budget can keep their history. */
void ptd_tracer_leave(ptd_tracer *tracer, const ptd_target *target);
/* Reopens the events if a member's cgroup is another by now. */
int ptd_tracer_update(ptd_tracer *tracer, ptd_error *err);
int ptd_tracer_reopen_cpu(ptd_tracer *tracer, int cpu, ptd_error *err);

void ptd_tracer_stop(ptd_tracer *tracer, ptd_stop reason);
void ptd_tracer_restart(ptd_tracer *tracer, ptd_stop reason);

void ptd_tracer_yield(ptd_tracer *tracer);
int ptd_tracer_take_back(ptd_tracer *tracer, ptd_error *err);

int ptd_tracer_report(ptd_tracer *tracer, ptd_recorder_status *status);
