/* PT events on a recording's own tasks, one for each task and CPU, which write to that CPU's ring. The tasks
 * that they start inherit them. Only in this way does the kernel let recordings have separate rings. */
#pragma once

#include "daemon/capture/source/pt-ring.h"
#include "daemon/capture/source/pt-tails.h"

typedef struct ptd_task_event_list {
        int *fds;
        size_t count;
} ptd_task_event_list;

/* A zeroed one is closed. */
typedef struct ptd_task_events {
        struct perf_event_attr attr;
        ptd_scope scope; /* which says who inherits */
        const ptd_pt_ring *rings;
        ptd_pt_tails *tails; /* set by the owner */
        ptd_task_event_list *by_cpu;
        size_t n_cpus;
        size_t count, count_after_reaping;
} ptd_task_events;

/* rings has one for each possible CPU. Without follow_forks, only new threads inherit. */
int ptd_task_events_init(ptd_task_events *events, const struct perf_event_attr *attr, bool follow_forks,
                         const ptd_pt_ring *rings, size_t n_cpus);
/* Takes the events from all who have inherited them, too. */
void ptd_task_events_close(ptd_task_events *events);

/* Opens the ring of a CPU, for such events. It belongs to no task that could run. */
int ptd_task_events_open_ring(const ptd_task_events *events, ptd_pt_ring *ring, int cpu, size_t size,
                              uint64_t now_ns, ptd_error *err);
/* Gives a thread the events that it lacks. -EBUSY if it had them all, or has another program's. */
int ptd_task_events_attach(ptd_task_events *events, pid_t tid, bool enable, ptd_error *err);
/* Those of one CPU. Calls for different CPUs may run side by side. */
void ptd_task_events_enable(const ptd_task_events *events, size_t cpu, bool enable);
