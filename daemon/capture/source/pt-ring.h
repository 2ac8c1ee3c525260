/* One Intel PT event with its overwriting AUX ring, and the history kept from the rings before it. */
#pragma once

#include "daemon/capture/perf/budget.h"
#include "daemon/capture/perf/perf.h"
#include "daemon/capture/status.h"

/* Set budget, and leave the rest zero. */
typedef struct ptd_pt_ring {
        ptd_budget *budget;

        int fd;
        struct perf_event_mmap_page *header; /* NULL while closed */
        uint8_t *data;
        size_t size;
        uint64_t opened_ns;
        /* A ring of another recording, which is read in place of one of its own; or NULL. */
        const struct ptd_pt_ring *borrowed;

        /* At most one ring's worth, charged to the budget. It ends in a break, and goes when the open ring
         * wraps. */
        ptd_stream kept;
        uint64_t kept_until_ns;
} ptd_pt_ring;

/* Opens the event disabled. The kept history makes way if the budget has no room for both. */
int ptd_pt_ring_open(ptd_pt_ring *ring, const struct perf_event_attr *attr, const ptd_scope *scope,
                     pid_t tid, int cpu, size_t size, uint64_t now_ns, ptd_error *err);
/* Closes the event, or lets go of the borrowed ring, and keeps as many packets as the budget has room for.
 * cause describes the break after them. */
void ptd_pt_ring_retire(ptd_pt_ring *ring, const char *cause, uint64_t now_ns);
/* Drops the older half of the kept history. False if there was none. */
bool ptd_pt_ring_halve_history(ptd_pt_ring *ring);
void ptd_pt_ring_clear(ptd_pt_ring *ring);

/* Disabling returns once the packets are in memory. */
void ptd_pt_ring_enable(ptd_pt_ring *ring, bool enable);

/* The kept history and the packets of the stopped ring. Calls for different rings may run side by side. */
int ptd_pt_ring_copy(const ptd_pt_ring *ring, ptd_stream *ret);

/* Adds the ring and its history to a status. end_ns is the time of the newest packets, at the latest. */
int ptd_pt_ring_report(ptd_pt_ring *ring, int cpu, pid_t tid, const ptd_clock *clock, uint64_t end_ns,
                       ptd_recorder_status *status);
