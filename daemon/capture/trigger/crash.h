/* The triggers for the end of a process: a crash, an OOM kill and an exit status.
 *
 * BPF programs report faults and deaths with each thread's state. The tracepoints that perf offers report a
 * fatal signal once more, for a host without BPF and for a report that was lost. */
#pragma once

#include "daemon/capture/bpf/crashes.h"
#include "daemon/capture/trigger/hit.h"

typedef struct ptd_crash_trigger {
        ptd_trigger_context *context;
        ptd_tracepoints tracepoints;
        ptd_event_set signals, oom_kills, page_faults;
        ptd_crash_feed *feed; /* NULL without BPF */
        ptd_crash_listener listener;

        ptd_map suspects; /* by pid: the processes that have faulted or are dying */
        size_t n_copies;  /* of the rings, that they hold */
        sd_event_source *timer;
        sd_event_source *calm_timer; /* runs while a storm of faults keeps the tails muted */
} ptd_crash_trigger;

int ptd_crash_trigger_init(ptd_crash_trigger *crash, ptd_trigger_context *context,
                           const ptd_recorder_options *options, const ptd_tracepoints *tracepoints,
                           ptd_crash_feed *feed, ptd_error *err);
int ptd_crash_trigger_attach(ptd_crash_trigger *crash, const ptd_scope *scope, int cpu, ptd_error *err);
void ptd_crash_trigger_close(ptd_crash_trigger *crash);
void ptd_crash_trigger_on_hit(ptd_crash_trigger *crash, const ptd_hit *hit);
/* Threads may have exited. */
void ptd_crash_trigger_on_change(ptd_crash_trigger *crash);

#define PTD_NO_TRACEPOINT \
        "ptd cannot find the signal tracepoint that reveals a crash; mount tracefs on /sys/kernel/tracing and restart ptd"
