/* Notices a crash, an OOM kill or a call of a function in one recording's target. */
#pragma once

#include "daemon/capture/host/tracepoints.h"
#include "daemon/capture/process/tracker.h"

/* The CPU has four debug registers. */
#define PTD_MAX_BREAKPOINTS 4

typedef struct ptd_watched_function {
        char *name, *path, *build_id;
        uint64_t offset;
} ptd_watched_function;

/* It fires in every process of the target that runs the address, whatever that has mapped there. */
typedef struct ptd_breakpoint {
        uint64_t address; /* 0 if unused */
        ptd_tap tap;
        /* Hits in other code than the function, since a time. */
        unsigned n_strays;
        uint64_t strays_from_ns;
        sd_event_source *mute_timer; /* there while they keep it off */
} ptd_breakpoint;

typedef struct ptd_sentry {
        /* Set by the owner, along with the budget, clock and event of the rings. */
        ptd_tracker *tracker;
        const ptd_cpus *cpus;
        void (*on_fire)(const ptd_trigger_record *trigger, int cpu, void *userdata);
        void *userdata;

        ptd_rings rings;
        int cpu; /* whose ring is being read */
        ptd_tracepoints tracepoints;
        ptd_tap signals, oom_kills;
        pid_t crashed_pid;
        uint64_t crashed_ns;

        ptd_watched_function *functions;
        size_t n_functions;
        ptd_breakpoint breakpoints[PTD_MAX_BREAKPOINTS];
        uint64_t holdoff_ns;
        sd_event_source *holdoff_timer; /* there while the breakpoints are off */
} ptd_sentry;

static inline bool ptd_sentry_wanted(const ptd_recorder_options *options) {
        return options->on_crash || options->n_functions > 0;
}

int ptd_sentry_init(ptd_sentry *sentry, const ptd_recorder_options *options,
                    const ptd_tracepoints *tracepoints, ptd_error *err);
/* Opens the events of one CPU or all, in place of earlier ones. Does nothing without triggers. */
int ptd_sentry_attach(ptd_sentry *sentry, const ptd_scope *scope, int cpu, ptd_error *err);
void ptd_sentry_close(ptd_sentry *sentry);

struct perf_event_attr ptd_breakpoint_attr(const ptd_clock *clock, uint64_t address);
/* Sets a breakpoint wherever a live process has one of the functions. */
int ptd_sentry_place_breakpoints(ptd_sentry *sentry, ptd_error *err);
size_t ptd_sentry_count_breakpoints(const ptd_sentry *sentry);

#define PTD_NO_TRACEPOINT \
        "ptd cannot find the signal tracepoint that reveals a crash; mount tracefs on /sys/kernel/tracing and restart ptd"
