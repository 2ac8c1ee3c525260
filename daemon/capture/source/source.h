/* A source is what records a target's history: Intel PT, or samples. Each way of doing so is a driver, a
 * table of functions in a file of its own, and the rest of the daemon reaches it only through that table. */
#pragma once

#include <sys/queue.h>

#include "daemon/capture/bpf/stacks.h"
#include "daemon/capture/process/tracker.h"
#include "daemon/capture/source/sizing.h"
#include "daemon/capture/source/stop-count.h"

typedef struct ptd_source ptd_source;
typedef struct ptd_pt_unit ptd_pt_unit;

/* When a source's rings also took the trace of others than its target. */
typedef struct ptd_foreign {
        ptd_pauses times; /* the last may end at PTD_NEVER */
        ptd_pids leavers; /* which took their PT events with them when they left the cgroup */
} ptd_foreign;

int ptd_foreign_copy(const ptd_foreign *foreign, ptd_foreign *ret);
void ptd_foreign_clear(ptd_foreign *foreign);

typedef struct ptd_source_driver {
        ptd_source_kind kind;
        bool per_cpu; /* or else each thread has a ring */

        /* Checks the options, chooses the clock and says which rings a start would open. Opens nothing. */
        int (*configure)(ptd_source *source, const ptd_recorder_options *options, ptd_ring_plan *plan,
                         ptd_error *err);
        /* The tracker knows the target's processes by now. close is called after a failure too. */
        int (*start)(ptd_source *source, uint64_t buffer_bytes, ptd_error *err);
        void (*close)(ptd_source *source);

        /* The rings run again when each stop has had its restart. */
        void (*stop)(ptd_source *source, ptd_stop reason);
        void (*restart)(ptd_source *source, ptd_stop reason);
        /* Fills in a bundle's traces, and its recording's end. */
        int (*copy)(ptd_source *source, ptd_bundle *bundle);
        int (*report)(ptd_source *source, ptd_recorder_status *status);

        /* The rest may be NULL. */

        /* Adds to a copy what is needed to decode it. */
        void (*describe)(const ptd_source *source, ptd_bundle *bundle);
        /* Stops only the ring that a thread on a CPU writes to. stop must follow. */
        void (*stop_ring)(ptd_source *source, int cpu, pid_t tid);
        /* The target's path leads to another cgroup than before. */
        int (*follow_cgroup)(ptd_source *source, ptd_error *err);
        /* The CPU has come online, or the target may now run on it. */
        int (*reopen_cpu)(ptd_source *source, int cpu, ptd_error *err);
        /* A thread has appeared or, if it has exit_ns, exited. */
        int (*follow_thread)(ptd_source *source, ptd_known_thread *thread, ptd_error *err);
        /* The tracker has applied records. */
        int (*follow_code)(ptd_source *source, ptd_error *err);
        /* Processes have been moved out of the target. */
        int (*follow_leavers)(ptd_source *source, const ptd_pids *pids, ptd_error *err);
        bool (*has_thread)(const ptd_source *source, pid_t tid);
        void (*drop_thread)(ptd_source *source, pid_t tid);
        /* Give up the PT unit, and open it again. */
        void (*yield)(ptd_source *source);
        int (*take_back)(ptd_source *source, ptd_error *err);
        /* What the kernel saved of the ring at a thread's fault; a way to put it back into a copy; and
         * whether it should save such tails for now. See pt-tails.h. */
        int (*find_tail)(ptd_source *source, int cpu, pid_t tid, uint64_t time_ns, ptd_blob *ret);
        int (*restore_tail)(const ptd_blob *tail, ptd_stream *stream);
        void (*mute_tails)(ptd_source *source, bool mute);
} ptd_source_driver;

struct ptd_source {
        /* Set by the owner, which they belong to. */
        const ptd_source_driver *driver;
        const char *name;
        ptd_tracker *tracker; /* with the target */
        const ptd_cpus *cpus;
        const bool *allowed_cpus; /* by id: where the target may run, so that it needs whole rings */
        ptd_pt_unit *unit;
        ptd_stack_programs *stacks;
        sd_event *event;
        ptd_budget *budget;
        ptd_clock *clock;
        uint64_t fault_tracepoint; /* signal_generate, if there is a crash trigger; or 0 */
        int switch_program;        /* picks the switches that may be within a fault; or 0 */
        uint64_t start_ns;
        bool paused;
        bool lost_tsc; /* so that per-CPU packets can no longer be compared with switch records */

        /* Set by the driver. */
        ptd_pt_options pt;     /* resolved */
        bool psb_period_given; /* or else it follows from the size of the rings */
        uint64_t sample_period_ns;
        const ptd_stop_count *stops; /* once it has started */
        uint64_t standstill_ns;      /* how long the rings last stood still for a copy */
        ptd_foreign foreign;
        void *state;
        LIST_ENTRY(ptd_source) pt_users;
};

static inline const ptd_target *ptd_source_target(const ptd_source *source) {
        return source->tracker->target;
}

/* A driver's copy begins with the first, which sets the recording's end, as even reserving memory takes
 * longer than a busy ring lasts. */
void ptd_source_begin_copy(ptd_source *source, ptd_bundle *bundle);
void ptd_source_end_copy(ptd_source *source);
