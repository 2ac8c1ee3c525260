/* Reads where a thread stands, without stopping it. These calls can wait for the thread's process without
 * end, so they are not for the event loop. */
#pragma once

#include "daemon/capture/perf/perf.h"
#include "daemon/capture/state/raw-state.h"

/* For a state whose pid and tid are set. -EBUSY if the thread runs, or wants to. */
int ptd_read_sleeping_thread(const ptd_clock *clock, ptd_raw_state *state);

/* A timer that takes a thread's registers and stack as soon as it has run for a moment. */
typedef struct ptd_thread_probe {
        int fd;
        struct perf_event_mmap_page *ring; /* NULL while closed */
} ptd_thread_probe;

int ptd_thread_probe_open(ptd_thread_probe *probe, const ptd_clock *clock, pid_t tid);
/* -EBUSY if it has not fired yet. */
int ptd_thread_probe_read(const ptd_thread_probe *probe, ptd_raw_state *state);
void ptd_thread_probe_close(ptd_thread_probe *probe);
