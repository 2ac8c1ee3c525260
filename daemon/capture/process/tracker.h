/* Keeps one recording's table of processes up to date. Its rings are the only ones that are drained while
 * recording, and they are silent unless the target forks, exits or maps code. */
#pragma once

#include "daemon/capture/perf/event-set.h"
#include "daemon/capture/perf/pauses.h"
#include "daemon/capture/process/processes.h"
#include "daemon/capture/process/target.h"

typedef struct ptd_tracker {
        /* Set by the owner, along with the size, budget, clock and event of the rings. */
        const ptd_target *target;
        void (*on_change)(void *userdata);
        void (*on_loss)(void *userdata);
        void (*on_leavers)(const ptd_pids *pids, void *userdata); /* which are ended by then */
        void *userdata;

        ptd_rings rings;
        ptd_event_set events;
        ptd_processes table;
        pid_t leading_worker; /* the last to make lists of what it mapped after its fork */

        uint64_t lost_records;
        uint64_t lost_ns;    /* from when on records are missing; 0 once that is repaired */
        uint64_t drained_ns; /* when the rings were last emptied */
        ptd_pauses losses;
        sd_event_source *sync_timer;
} ptd_tracker;

/* Opens the rings and the events of one CPU or all, in place of earlier events. Follow it with a sync. */
int ptd_tracker_attach(ptd_tracker *tracker, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                       ptd_error *err);
void ptd_tracker_close(ptd_tracker *tracker);

/* Applies the records that have arrived. */
void ptd_tracker_drain(ptd_tracker *tracker);
/* Also repairs any loss, and compares the table with the target, since the kernel does not report a process
 * that moves between cgroups. */
int ptd_tracker_sync(ptd_tracker *tracker);
/* Sees to it that a sync comes within that time. */
void ptd_tracker_sync_later(ptd_tracker *tracker, uint64_t usec);
/* Also reads each known process again, for when events were missing on some CPU. */
int ptd_tracker_rescan(ptd_tracker *tracker);
