/* Everything between the kernel and a filled-in bundle. docs/internals/capture.md explains how it works.
 *
 * All calls belong to the event loop's thread, except those on a ptd_frozen. A failure leaves one sentence
 * with the remedy in err, changes nothing and gives back what it charged. These codes mean something:
 *
 *   -ENOENT      no such cgroup          -EINVAL      a bad size or option
 *   -ESRCH       no such process/thread  -EDQUOT      over the budget or the recording's own limit
 *   -EOPNOTSUPP  the host cannot do it   -EBUSY       the PT unit is held, or cannot be shared
 *   -EACCES      a missing capability    -EMFILE      out of descriptors
 */
#pragma once

#include <sys/types.h>
#include <systemd/sd-event.h>

#include "daemon/capture/perf/budget.h"
#include "lib/bundle/bundle.h"

/* The host: its PT unit, CPUs and cgroups, and the files that recordings hold open. */
typedef struct ptd_capture ptd_capture;
/* One recording's rings, processes and triggers. */
typedef struct ptd_recorder ptd_recorder;
/* A copy of a recorder's state at one moment. It shares nothing with the recorder. */
typedef struct ptd_frozen ptd_frozen;

/* Succeeds on a host that cannot record, too. The budget outlives the capture, which outlives its
 * recorders. Recorders reopen their events by themselves when a CPU comes online. */
int ptd_capture_new(sd_event *event, ptd_budget *budget, ptd_capture **ret, ptd_error *err);
void ptd_capture_free(ptd_capture *capture);
PTD_DEFINE_CLEANUP(ptd_capture, ptd_capture_free)

/* Closes every PT event, so that perf or gdb can have the unit. Recorders keep as much history as the budget
 * has room for and can still be frozen; PT starts are refused. Calls do not nest. */
void ptd_capture_yield(ptd_capture *capture);
/* -EBUSY while another program still holds the unit: call again later. */
int ptd_capture_take_back(ptd_capture *capture, ptd_error *err);

/* What the host offers */

typedef struct ptd_check {
        const char *name; /* "perf-events", "cgroup", "intel-pt", "pt-free", "tsc", "mapped-files",
                           * "locked-memory", "crash-trigger", "function-trigger" or "cpu-hotplug" */
        bool ok;
        bool required;  /* without it nothing can be recorded */
        ptd_error text; /* what was found; unless ok, with the remedy */
} ptd_check;

#define PTD_N_CHECKS 10

/* Tries each prerequisite with the daemon's own rights. */
void ptd_capture_probe(ptd_capture *capture, ptd_check ret[PTD_N_CHECKS]);

typedef struct ptd_host {
        char vendor[13];
        unsigned family, model, stepping;
        unsigned n_cpus; /* online */
        bool has_pt;
        bool yielded;
        ptd_tsc_conversion conversion;
} ptd_host;

void ptd_capture_host(ptd_capture *capture, ptd_host *ret);

/* For a cgroup as the user typed it: its directory, whether or not that exists, and the processes of its
 * subtree. The caller frees *ret. */
int ptd_capture_cgroup_directory(ptd_capture *capture, const char *typed, char **ret, ptd_error *err);
int ptd_capture_cgroup_processes(ptd_capture *capture, const char *typed, pid_t **ret, size_t *ret_count,
                                 ptd_error *err);

/* Starting and stopping */

typedef enum ptd_target_kind {
        PTD_TARGET_CGROUP, /* with its descendants; a unit is its cgroup */
        PTD_TARGET_PROCESS,
        PTD_TARGET_THREADS,
        PTD_TARGET_ALL,
} ptd_target_kind;

typedef enum ptd_source {
        PTD_SOURCE_AUTO,
        PTD_SOURCE_INTEL_PT,
        PTD_SOURCE_SAMPLE,
} ptd_source;

typedef struct ptd_pt_options {
        bool has_psb_period, has_mtc_period;
        uint64_t psb_period, mtc_period; /* the hardware's exponents, as perf and LLDB take them */
        bool no_tsc;
        bool cyc;
        bool no_return_compression;
} ptd_pt_options;

/* An instruction, by its offset in a file. Mappings are matched by build id, or else by path. */
typedef struct ptd_function {
        const char *name;
        const char *path;
        const char *build_id; /* in lower-case hex, or NULL */
        uint64_t offset;
} ptd_function;

/* A trigger has fired, and the rings are already held (see ptd_recorder_hold). Now or later, call
 * ptd_recorder_release(), after ptd_recorder_freeze() if a snapshot is wanted. trigger lasts for the call,
 * and has no core_dump. The handler must not free the recorder. */
typedef void (*ptd_trigger_handler)(ptd_recorder *recorder, const ptd_trigger_record *trigger,
                                    void *userdata);
/* Something for the journal, such as lost records or a CPU that could not be reopened. */
typedef void (*ptd_notice_handler)(ptd_recorder *recorder, const char *message, void *userdata);

/* Zero is the default for each field. The recorder copies what it needs. */
typedef struct ptd_recorder_options {
        const char *name;        /* for the bundle, and for refusals that name a holder */
        const char *description; /* of the target, as in "unit nginx.service" */

        ptd_target_kind target;
        const char *cgroup; /* as the user typed it */
        pid_t pid;
        const pid_t *tids;
        size_t n_tids;
        bool per_cpu; /* for a process; otherwise each thread has a PT ring */
        bool no_cgroup_filter;

        ptd_source source;
        uint64_t buffer_bytes; /* for each CPU or thread; 0 takes a fair share */
        uint64_t limit_bytes;  /* for all rings of this recording */
        ptd_pt_options pt;
        uint64_t sample_period_ns;

        bool on_crash;
        const ptd_function *functions;
        size_t n_functions;
        /* Breakpoints are off for this long after a hit, so that a hot function costs nothing. At least
         * 100 ms. */
        uint64_t function_holdoff_ns;

        ptd_trigger_handler on_trigger;
        ptd_notice_handler on_notice;
        void *userdata;
} ptd_recorder_options;

/* The cgroup must exist. If it is later removed and made again, the recorder follows by itself. */
int ptd_recorder_start(ptd_capture *capture, const ptd_recorder_options *options, ptd_recorder **ret,
                       ptd_error *err);
void ptd_recorder_free(ptd_recorder *recorder);
PTD_DEFINE_CLEANUP(ptd_recorder, ptd_recorder_free)

/* Moves a cgroup recording to another cgroup and keeps its history. Cheap if it is the same one. */
int ptd_recorder_retarget(ptd_recorder *recorder, const char *cgroup, ptd_error *err);
/* Drops one thread of a --tid or --pid recording, with its trace. Returns how many are left. */
int ptd_recorder_stop_thread(ptd_recorder *recorder, pid_t tid, ptd_error *err);

/* Both are idempotent. Rings that other recordings share cannot be paused. */
int ptd_recorder_pause(ptd_recorder *recorder, ptd_error *err);
int ptd_recorder_resume(ptd_recorder *recorder, ptd_error *err);

/* Whether the process is part of the target, or was until it exited a moment ago. */
bool ptd_recorder_covers(ptd_recorder *recorder, pid_t pid);

/* Status */

typedef struct ptd_buffer_status {
        const char *kind; /* "trace", "samples", "switches", "sideband", "triggers" or "history" */
        int cpu;          /* -1 for a thread's */
        pid_t tid;        /* 0 for a CPU's */
        uint64_t size_bytes;
        uint64_t charged_bytes; /* with its header page */
        bool wrapped;
        uint64_t history_ns; /* an estimate, for "trace" and "samples" */
} ptd_buffer_status;

typedef struct ptd_recorder_status {
        ptd_source source; /* never AUTO */
        bool per_cpu;
        bool paused, yielded;
        bool target_gone;          /* the cgroup is removed, or the process or all threads have exited */
        const char *cgroup;        /* as /proc/PID/cgroup has it, or NULL */
        bool shared;               /* the rings also hold the trace of other processes */
        const char *traced_cgroup; /* the filter on per-CPU rings, or NULL */
        ptd_pt_options pt;         /* as in force */
        uint64_t sample_period_ns;
        uint64_t buffer_bytes;
        uint64_t charged_bytes; /* the sum over buffers; shared ones count for each recording */
        uint64_t history_ns;    /* the shortest over the trace or sample rings */
        uint64_t lost_records;
        size_t n_processes;        /* alive */
        size_t n_untraced_threads; /* alive, but without a ring for lack of memory or descriptors */
        size_t n_breakpoints;      /* addresses at which function triggers are set */
        uint64_t standstill_ns;    /* how long the rings last stood still for a snapshot */
        ptd_buffer_status *buffers;
        size_t n_buffers;
} ptd_recorder_status;

/* The caller frees ret->buffers. The strings last until the loop runs again. */
int ptd_recorder_status_get(ptd_recorder *recorder, ptd_recorder_status *ret);

/* Snapshots */

/* Stops the rings at once, until as many releases. For a trigger that has to wait for its copy. */
void ptd_recorder_hold(ptd_recorder *recorder);
void ptd_recorder_release(ptd_recorder *recorder);

/* Stops the rings, copies them and restarts them unless they are held or paused. trigger, which is copied,
 * may be NULL for a manual snapshot; its time_ns may be left 0. */
int ptd_recorder_freeze(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_frozen **ret,
                        ptd_error *err);

/* The slow half, for any thread or a child process; call it once. The bundle is ready for
 * ptd_bundle_write(), belongs to frozen and lasts as long. */
int ptd_frozen_build(ptd_frozen *frozen, ptd_bundle **ret, ptd_error *err);
void ptd_frozen_free(ptd_frozen *frozen);
PTD_DEFINE_CLEANUP(ptd_frozen, ptd_frozen_free)
