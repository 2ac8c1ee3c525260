/* The insides of the objects of capture.h. */
#pragma once

#include "daemon/capture/host/cgroup-watch.h"
#include "daemon/capture/host/hotplug.h"
#include "daemon/capture/source/intel-pt-threads.h"
#include "daemon/capture/source/tracer.h"
#include "daemon/capture/trigger/trigger-set.h"

struct ptd_capture {
        sd_event *event;
        ptd_budget *budget;
        ptd_cpus cpus;
        ptd_pmu pmu;
        ptd_tracepoints tracepoints;
        ptd_hotplug hotplug;
        char *cgroup_mount; /* once it was needed */
        ptd_code_cache code;

        LIST_HEAD(, ptd_recorder) recorders;
        ptd_tracer *pt_tracer; /* while it has members */
        bool yielded;
};

struct ptd_recorder {
        ptd_capture *capture;
        LIST_ENTRY(ptd_recorder) siblings;
        bool started;
        char *name, *description;
        ptd_trigger_handler on_trigger;
        ptd_notice_handler on_notice;
        void *userdata;

        ptd_target target;
        uint64_t cgroup_id;
        ptd_follower follower;
        ptd_pids dropped_tids;

        ptd_source source;
        ptd_pt_options pt; /* resolved */
        ptd_clock clock;
        ptd_budget budget;
        ptd_tracker tracker;
        ptd_trigger_set triggers;
        /* One of these. */
        ptd_tracer *tracer;
        ptd_threads *threads;

        uint64_t start_ns;
        uint64_t joined_ns; /* history that was kept until then is from before this recording */
        uint64_t standstill_ns;
        unsigned n_holds;
        bool paused;
        bool lost_tsc; /* so that per-CPU packets can no longer be compared with switch records */
        bool noticed_untraced, noticed_breakpoints;
};

#define PTD_NO_PT \
        "This machine has no Intel PT, as it is not an Intel CPU or is a virtual machine that hides the unit; record with --source sample"
#define PTD_NO_TSC \
        "The kernel does not relate the TSC to its clock, which per-CPU Intel PT needs to tell threads apart; boot with a stable TSC, or record with --pid or --source sample"

int ptd_capture_find_cgroups(ptd_capture *capture, ptd_error *err);
/* A recording that holds the PT unit in that way, or NULL. */
const ptd_recorder *ptd_capture_pt_holder(const ptd_capture *capture, bool per_cpu);

/* Opens the events for processes and triggers on one CPU or all, in place of earlier ones. */
int ptd_recorder_attach(ptd_recorder *recorder, int cpu, ptd_error *err);
void ptd_recorder_reopen_cpu(ptd_recorder *recorder, int cpu);
/* The conversion shifts when the machine is suspended, and goes if the kernel finds the TSC unstable. */
void ptd_recorder_refresh_clock(ptd_recorder *recorder);
/* Sets the callbacks of its parts. */
void ptd_recorder_connect(ptd_recorder *recorder);

void ptd_recorder_stop_rings(ptd_recorder *recorder, ptd_stop reason);
void ptd_recorder_restart_rings(ptd_recorder *recorder, ptd_stop reason);

static inline ptd_gate *ptd_recorder_gate(ptd_recorder *recorder) {
        return recorder->tracer ? &recorder->tracer->gate : &recorder->threads->gate;
}
