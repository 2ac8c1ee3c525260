/* Reads the states of a bundle's live threads, in a thread of its own. It starts at the freeze, since the
 * bundle may have to wait for the disk before it is built. */
#pragma once

#include "daemon/capture/perf/perf.h"
#include "daemon/capture/state/raw-state.h"

typedef struct ptd_collector ptd_collector;

/* The process first_pid, if there is one, comes first. With only_first, the others are left out. threads is
 * from ptd_stack_programs_threads(). */
int ptd_collector_start(const ptd_bundle *bundle, pid_t first_pid, bool only_first, const ptd_clock *clock,
                        int threads, ptd_collector **ret);
/* Whether a thread has blocked at another place since the history ended. */
bool ptd_collector_has_moved(const ptd_collector *collector, pid_t tid);
/* Waits for it, but not for a process that hangs, and adds what it has read. */
int ptd_collector_finish(ptd_collector *collector, ptd_raw_states *states);
/* Does not wait. */
void ptd_collector_free(ptd_collector *collector);
PTD_DEFINE_CLEANUP(ptd_collector, ptd_collector_free)
