/* The triggers of one recording that the kernel reports, and the rings that it reports them in. */
#pragma once

#include "daemon/capture/trigger/crash.h"
#include "daemon/capture/trigger/slow.h"

typedef struct ptd_trigger_set {
        ptd_trigger_context context;
        ptd_crash_trigger crash;
        ptd_watched watched;
        ptd_function_trigger functions;
        ptd_slow_trigger *slow;
        size_t n_slow;
} ptd_trigger_set;

int ptd_trigger_set_init(ptd_trigger_set *triggers, const ptd_recorder_options *options,
                         const ptd_tracepoints *tracepoints, ptd_crash_feed *feed, ptd_call_timer *timer,
                         ptd_error *err);
/* Opens the events of one CPU or all, in place of earlier ones. Does nothing without triggers. */
int ptd_trigger_set_attach(ptd_trigger_set *triggers, const ptd_scope *scope, int cpu, ptd_error *err);
/* Follows a change in the target's processes. */
int ptd_trigger_set_update(ptd_trigger_set *triggers, ptd_error *err);
size_t ptd_trigger_set_count_breakpoints(const ptd_trigger_set *triggers);
void ptd_trigger_set_close(ptd_trigger_set *triggers);
