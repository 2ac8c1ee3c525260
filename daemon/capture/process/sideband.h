/* Applies to a table of processes what the kernel reports about them, and what /proc shows. */
#pragma once

#include "daemon/capture/perf/perf.h"
#include "daemon/capture/process/processes.h"

/* The event whose records these are. */
struct perf_event_attr ptd_sideband_attr(const ptd_clock *clock);

/* Records must come in the order of time, and may come twice. Others than MMAP2, COMM, FORK and EXIT are
 * ignored, and so are processes that only does not list, unless it is NULL. */
int ptd_sideband_apply(ptd_processes *table, const ptd_clock *clock, const ptd_pids *only,
                       const struct perf_event_header *record);

/* Adds a process that no record has introduced: one older than the recording, or moved into the cgroup.
 * Its present code is taken to have been there since since_ns. ret may be NULL. */
int ptd_sideband_discover(ptd_processes *table, const ptd_clock *clock, pid_t pid, uint64_t since_ns,
                          ptd_known_process **ret);

/* Reads the code of a process that is unread, where no record has told of any. */
int ptd_sideband_complete(ptd_processes *table, const ptd_clock *clock, ptd_known_process *process);

/* Brings a process up to date after records were lost from lost_ns on. What differs from /proc is unknown
 * between then and now. */
int ptd_sideband_repair(ptd_processes *table, const ptd_clock *clock, ptd_known_process *process,
                        uint64_t lost_ns);
