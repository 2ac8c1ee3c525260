/* The context switches of each CPU, which tell whose trace or samples its ring holds. */
#pragma once

#include "daemon/capture/perf/event-set.h"
#include "daemon/capture/source/stack-events.h"
#include "daemon/capture/source/stop-count.h"

typedef struct ptd_switch_rings {
        ptd_rings rings;
        ptd_event_set switches;
        /* Takes a sample on each CPU after a restart, which names a thread that never switches. */
        ptd_event_set occupants;
        /* The owner may initialize it, for these rings or others. Waits are recorded whenever switches are.
         */
        ptd_stack_events stacks;
} ptd_switch_rings;

/* settings has the rings' size, budget, clock and event. */
void ptd_switch_rings_init(ptd_switch_rings *rings, ptd_rings settings, bool name_occupants);
/* Opens the events of one CPU or all, in place of earlier ones. */
int ptd_switch_rings_attach(ptd_switch_rings *rings, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                            ptd_error *err);
void ptd_switch_rings_close(ptd_switch_rings *rings);

void ptd_switch_rings_stop(ptd_switch_rings *rings, ptd_stop reason);
/* Call it before the trace runs, so that no packet is without its thread. */
void ptd_switch_rings_run(ptd_switch_rings *rings);
/* Puts the ring of a CPU that has come online in the state of the others. */
void ptd_switch_rings_align(ptd_switch_rings *rings, bool stopped);

/* Adds each CPU that has a ring to the bundle, with the memory for a copy of it. */
int ptd_switch_rings_prepare_copy(const ptd_switch_rings *rings, ptd_bundle *bundle);
/* The rings may run meanwhile. Records come newest first, and some may be from after the recording's end. */
void ptd_switch_rings_copy(const ptd_switch_rings *rings, ptd_bundle *bundle);
