/* The kernel's own copies of a PT ring's end, which it takes at each fault before anything else can run.
 *
 * It could stop the ring instead, but only for one trigger and for no inherited event, and each fault that a
 * program recovers from would leave a hole until the daemon has started the ring again. */
#pragma once

#include "daemon/capture/perf/ring.h"

#define PTD_MAX_TAIL_RING_BYTES (512 * PTD_KIB)

/* A zeroed one takes none. */
typedef struct ptd_pt_tails {
        struct perf_event_attr attr;
        int switch_program; /* or 0 */
        ptd_rings rings;
        int *fds;
        size_t n_fds, n_fds_after_reaping;
        bool muted;
} ptd_pt_tails;

/* Opens the rings that are missing, with the budget and clock of settings. If that fails, there are no
 * copies. */
void ptd_pt_tails_open(ptd_pt_tails *tails, ptd_rings settings, const ptd_cpus *cpus, uint64_t tracepoint,
                       int switch_program, uint64_t buffer_bytes);
/* Joins a disabled PT event that was opened with these arguments. Likewise. */
void ptd_pt_tails_attach(ptd_pt_tails *tails, int pt_fd, const ptd_scope *scope, pid_t tid, int cpu);
/* Before the PT events are closed. The copies stay. */
void ptd_pt_tails_detach(ptd_pt_tails *tails);
void ptd_pt_tails_close(ptd_pt_tails *tails);
void ptd_pt_tails_mute(ptd_pt_tails *tails, bool mute);

/* The packets that led up to a thread's signal at about that time. Leaves ret alone if there are none. */
int ptd_pt_tails_find(const ptd_pt_tails *tails, int cpu, pid_t tid, uint64_t time_ns, ptd_blob *ret);
/* Puts before a later copy of the same ring as much of a tail as that has lost. */
int ptd_pt_tail_restore(const ptd_blob *tail, ptd_stream *stream);
