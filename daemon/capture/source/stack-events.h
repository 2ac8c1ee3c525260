/* Has the kernel write a record with stacks for each long wait of a target's threads, and add a stack to
 * each of their samples. Both go into rings that the source has anyway. */
#pragma once

#include "daemon/capture/bpf/stacks.h"
#include "daemon/capture/perf/event-set.h"
#include "lib/format/stack-layout.h"

/* A smaller ring would hold too few of these records, and so gets none. */
#define PTD_STACK_RING_MIN_BYTES (256 * PTD_KIB)
/* What they add to a record at most. */
#define PTD_SAMPLE_STACK_MAX_BYTES (sizeof(ptd_sample_tail) + PTD_SAMPLE_WORDS * sizeof(uint64_t))
#define PTD_WAIT_MAX_BYTES (64 + sizeof(ptd_wait_body) + 2 * PTD_WAIT_WORDS * sizeof(uint64_t))

/* A zeroed one does nothing. */
typedef struct ptd_stack_events {
        ptd_stack_programs *programs; /* NULL unless it has a slot */
        unsigned slot;
        ptd_event_set outputs[PTD_N_OUTPUTS];
        ptd_event_set switch_outs;
} ptd_stack_events;

/* timers are those of a sampling source, before they are attached, or NULL. Where the host or the size of
 * the rings does not allow stacks, this succeeds and does nothing. */
int ptd_stack_events_init(ptd_stack_events *events, ptd_stack_programs *programs, ptd_rings *rings,
                          ptd_event_set *timers, ptd_error *err);
/* Opens the events of one CPU or all, in place of earlier ones. The rings must be open. */
int ptd_stack_events_attach(ptd_stack_events *events, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                            ptd_error *err);
void ptd_stack_events_enable(ptd_stack_events *events, bool enable);
void ptd_stack_events_close(ptd_stack_events *events);
