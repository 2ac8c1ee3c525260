/* One recording's PT rings for all CPUs, with the context switches that tell whose trace they hold. */
#pragma once

#include "daemon/capture/source/pt-unit.h"
#include "daemon/capture/source/sharing.h"
#include "daemon/capture/source/switch-rings.h"
#include "daemon/capture/source/task-events.h"

/* Packets that are older than the oldest switch record cannot be given to a thread. */
#define PTD_PT_SWITCH_RING_DIVISOR 4

typedef struct ptd_tracer ptd_tracer;

/* What the events are opened with. It follows from all recordings together. */
typedef struct ptd_tracer_setup {
        ptd_tracing_mode tracing;
        ptd_tracer *lender; /* itself, unless it borrows */
        size_t n_borrowers;
        char *cgroup; /* NULL for everything */
        uint64_t cgroup_id;
        uint64_t buffer_bytes;
        bool foreign; /* the rings also trace others than the target */
        bool no_return_compression;
} ptd_tracer_setup;

struct ptd_tracer {
        ptd_source *source;
        uint64_t buffer_bytes; /* as it was started with */
        TAILQ_ENTRY(ptd_tracer) siblings;

        ptd_tracer_setup setup, next;
        bool stale;     /* to be reopened, even with the same setup */
        bool reopening; /* it has a stop for that, which it keeps if it fails */

        ptd_stop_count stops;
        bool held_by_others; /* one of the stops is for a recording that has the same rings */
        bool running;
        ptd_stop switches_stop; /* PTD_STOP_COPY if they run */

        ptd_pt_ring *rings; /* by CPU */
        ptd_task_events tasks;
        ptd_pt_tails tails;
        uint64_t opened_ns;
        ptd_switch_rings switches;
};

/* It is stopped, has no events and is in the unit's list. NULL if memory is short. */
ptd_tracer *ptd_tracer_new(ptd_source *source, uint64_t buffer_bytes);
/* Nobody may borrow from it. */
void ptd_tracer_free(ptd_tracer *tracer);

/* These also stop and restart all who have the same rings. */
void ptd_tracer_stop(ptd_tracer *tracer, ptd_stop reason);
void ptd_tracer_restart(ptd_tracer *tracer, ptd_stop reason);
/* Brings the events in line with the stops, after setups have changed. */
void ptd_tracers_apply_stops(ptd_pt_unit *unit);
/* One CPU's, ahead of a stop. */
void ptd_tracer_stop_ring(ptd_tracer *tracer, int cpu);

/* Closes the PT events of a stopped tracer, and keeps their history. Borrowers come before their lender. */
void ptd_tracer_retire(ptd_tracer *tracer, ptd_stop reason);
/* What opening the events would add to the budget's charges. */
uint64_t ptd_tracer_cost(const ptd_tracer *tracer);
/* Opens them as the setup says, for one CPU or all, and leaves them disabled. */
int ptd_tracer_open(ptd_tracer *tracer, int cpu, ptd_error *err);
/* Only the events for context switches. */
int ptd_tracer_open_switches(ptd_tracer *tracer, int cpu, ptd_error *err);

/* For a CPU that has come online, where the rings are of CPUs and nobody borrows them. */
int ptd_tracer_reopen_cpu(ptd_tracer *tracer, int cpu, ptd_error *err);
/* For a thread that may not have inherited its events. */
int ptd_tracer_attach(ptd_tracer *tracer, ptd_known_thread *thread, ptd_error *err);
/* Notes that the rings may have held others' trace since they were opened. */
void ptd_tracer_mark_foreign(ptd_tracer *tracer);
