/* The insides of the objects of capture.h. */
#pragma once

#include "daemon/capture/bpf/code-writes.h"
#include "daemon/capture/capture.h"
#include "daemon/capture/host/hotplug.h"
#include "daemon/capture/host/priority.h"
#include "daemon/capture/process/release.h"
#include "daemon/capture/source/pt-unit.h"
#include "daemon/capture/trigger/trigger-set.h"

struct ptd_capture {
        sd_event *event;
        ptd_budget *budget;
        ptd_cpus cpus;
        ptd_pt_unit pt;
        ptd_tracepoints tracepoints;
        ptd_crash_feed crashes;
        ptd_hotplug hotplug;
        ptd_priority priority;
        char *cgroup_mount; /* once it was needed */
        ptd_code_cache code;
        ptd_code_release code_release;
        ptd_code_watch code_watch; /* from the first PT recording on */
        ptd_stack_programs stacks;
        ptd_call_timer call_timer;

        LIST_HEAD(, ptd_recorder) recorders;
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
        bool *allowed_cpus; /* by id: those that have been in its cpuset */
        ptd_cgroup_watch cgroup_watch;
        ptd_pids dropped_tids;

        ptd_clock clock;
        ptd_budget budget;
        ptd_tracker tracker;
        ptd_trigger_set triggers;
        ptd_source source;

        ptd_evidence *evidence; /* while a trigger's handler runs */
        unsigned n_holds;
        bool noticed_untraced, noticed_breakpoints;
};

int ptd_capture_find_cgroups(ptd_capture *capture, ptd_error *err);

/* Rebuilds the filter that tells the kernel where recorded processes have code, if too much of that has
 * gone. */
void ptd_capture_refresh_code_filter(ptd_capture *capture);

/* Opens the events for processes and triggers on one CPU or all, in place of earlier ones. */
int ptd_recorder_attach(ptd_recorder *recorder, int cpu, ptd_error *err);
/* Marks the CPUs that the target may run on now. */
void ptd_recorder_mark_cpus(const ptd_recorder *recorder, bool *marks);
void ptd_recorder_reopen_cpu(ptd_recorder *recorder, int cpu);
/* The conversion shifts when the machine is suspended, and goes if the kernel finds the TSC unstable. */
void ptd_recorder_refresh_clock(ptd_recorder *recorder);
/* Sets the callbacks of its parts. */
void ptd_recorder_connect(ptd_recorder *recorder);
