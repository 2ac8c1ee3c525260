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

#include "daemon/capture/host/cgroup-watch.h"
#include "daemon/capture/options.h"
#include "daemon/capture/perf/budget.h"
#include "daemon/capture/status.h"

/* The host: its PT unit, CPUs and cgroups, and the files that recordings hold open. */
typedef struct ptd_capture ptd_capture;

/* Succeeds on a host that cannot record, too. The budget outlives the capture, which outlives its
 * recorders. Recorders reopen their events by themselves when a CPU comes online. */
int ptd_capture_new(sd_event *event, ptd_budget *budget, ptd_capture **ret, ptd_error *err);
void ptd_capture_free(ptd_capture *capture);
PTD_DEFINE_CLEANUP(ptd_capture, ptd_capture_free)

/* Names a directory of its own for copies of the files that no recorded process maps any more, and the space
 * that they must leave free beside it. */
int ptd_capture_keep_code_in(ptd_capture *capture, const char *directory, uint64_t keep_free_bytes);

/* Closes every PT event, so that perf or gdb can have the unit. Recorders keep as much history as the budget
 * has room for and can still be frozen; PT starts are refused. Calls do not nest. */
void ptd_capture_yield(ptd_capture *capture);
/* -EBUSY while another program still holds the unit: call again later. */
int ptd_capture_take_back(ptd_capture *capture, ptd_error *err);

/* What the host offers */

typedef struct ptd_check {
        const char *name; /* "perf-events", "cgroup", "intel-pt", "pt-free", "tsc", "mapped-files",
                           * "locked-memory", "bpf", "crash-trigger", "function-trigger" or "cpu-hotplug" */
        bool ok;
        bool required;  /* without it nothing can be recorded */
        ptd_error text; /* what was found; unless ok, with the remedy */
} ptd_check;

#define PTD_N_CHECKS 11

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

/* The processes in the subtree of a cgroup, as the user typed it. The caller frees *ret. */
int ptd_capture_cgroup_processes(ptd_capture *capture, const char *typed, pid_t **ret, size_t *ret_count,
                                 ptd_error *err);

/* For a cgroup that is awaited: has the watch tell when it may have been made. Returns 1 if it is there. */
int ptd_capture_watch_cgroup(ptd_capture *capture, const char *typed, ptd_cgroup_watch *watch,
                             ptd_error *err);

/* Starting and stopping */

/* The cgroup must exist. If it is later removed and made again, the recorder follows by itself. */
int ptd_recorder_start(ptd_capture *capture, const ptd_recorder_options *options, ptd_recorder **ret,
                       ptd_error *err);
void ptd_recorder_free(ptd_recorder *recorder);
PTD_DEFINE_CLEANUP(ptd_recorder, ptd_recorder_free)

/* Moves a cgroup recording to another cgroup and keeps its history. Cheap if it is the same one. */
int ptd_recorder_retarget(ptd_recorder *recorder, const char *cgroup, ptd_error *err);
/* Drops one thread of a --tid or --pid recording, with its trace. Returns how many are left. */
int ptd_recorder_stop_thread(ptd_recorder *recorder, pid_t tid, ptd_error *err);

/* Both are idempotent. */
int ptd_recorder_pause(ptd_recorder *recorder, ptd_error *err);
int ptd_recorder_resume(ptd_recorder *recorder, ptd_error *err);

/* Why the trigger on that one of the options' functions cannot fire now, or NULL. */
const char *ptd_recorder_function_problem(const ptd_recorder *recorder, size_t index);

/* Whether the process is part of the target, or was until it exited a moment ago. */
bool ptd_recorder_covers(ptd_recorder *recorder, pid_t pid);

/* Status */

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

/* The slow half, for any thread; call it once. The bundle is ready for
 * ptd_bundle_write(), belongs to frozen and lasts as long. */
int ptd_frozen_build(ptd_frozen *frozen, ptd_bundle **ret, ptd_error *err);
void ptd_frozen_free(ptd_frozen *frozen);
PTD_DEFINE_CLEANUP(ptd_frozen, ptd_frozen_free)
