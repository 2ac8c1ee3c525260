/* The crash trigger: a fatal signal or an OOM kill. */
#pragma once

#include "daemon/capture/trigger/hit.h"

typedef struct ptd_crash_trigger {
        ptd_trigger_context *context;
        ptd_tracepoints tracepoints;
        ptd_event_set signals, oom_kills;
        pid_t crashed_pid;
        uint64_t crashed_ns;
} ptd_crash_trigger;

int ptd_crash_trigger_init(ptd_crash_trigger *crash, ptd_trigger_context *context,
                           const ptd_tracepoints *tracepoints, ptd_error *err);
int ptd_crash_trigger_attach(ptd_crash_trigger *crash, const ptd_scope *scope, int cpu, ptd_error *err);
void ptd_crash_trigger_close(ptd_crash_trigger *crash);
void ptd_crash_trigger_on_hit(ptd_crash_trigger *crash, const ptd_hit *hit);

#define PTD_NO_TRACEPOINT \
        "ptd cannot find the signal tracepoint that reveals a crash; mount tracefs on /sys/kernel/tracing and restart ptd"
