/* Rings of perf records, one for each CPU.
 *
 * A ring belongs to a dummy event on the daemon itself, and event sets send their records to it. So it
 * keeps its content when a cgroup is made again, a CPU goes offline or a traced thread exits. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/capture/perf/budget.h"
#include "daemon/capture/perf/perf.h"
#include "daemon/capture/status.h"

typedef struct ptd_ring {
        int fd;
        struct perf_event_mmap_page *header; /* NULL if the CPU has no ring */
        const uint8_t *data;
        size_t size;
        sd_event_source *source;
} ptd_ring;

#define PTD_SPARE_RING_BYTES (32 * PTD_KIB)

typedef struct ptd_rings {
        const char *kind; /* for the status */
        size_t size;
        const bool *allowed; /* by CPU, or NULL for all; the others have only a spare ring */
        ptd_budget *budget;
        const ptd_clock *clock;
        /* With a handler the rings are drained, and it is called for each record that arrives. Without one
         * they overwrite themselves and wake nobody. */
        sd_event_io_handler_t handler;
        void *userdata;
        sd_event *event;
        int64_t priority;

        ptd_ring *by_cpu;
        size_t count;
} ptd_rings;

/* What opening the rings that are missing would charge. */
uint64_t ptd_rings_cost(const ptd_rings *rings, const ptd_cpus *cpus);
/* Given the settings above, opens a ring on each online CPU that has none. A spare ring whose CPU is allowed
 * by now is replaced if the budget has room, so attach that CPU's events again. */
int ptd_rings_open(ptd_rings *rings, const ptd_cpus *cpus, ptd_error *err);
void ptd_rings_close(ptd_rings *rings);
/* Records are dropped while the output is paused. */
void ptd_rings_pause(ptd_rings *rings, bool pause);
int ptd_rings_report(const ptd_rings *rings, ptd_recorder_status *status);

/* Drained rings */

size_t ptd_ring_pending_bytes(const ptd_ring *ring);
#define PTD_RECORD_MAX_BYTES (32 * PTD_KIB)
/* Copies out the record that follows the oldest `skipped` bytes, into that much room. False if there is
 * none. */
bool ptd_ring_peek(const ptd_ring *ring, size_t skipped, struct perf_event_header *ret);
void ptd_ring_consume(ptd_ring *ring, size_t size);

/* Overwriting rings */

/* Copies the records, newest first, into ring->size bytes at to, and returns how many bytes are sound. The
 * last record may be cut. The kernel may go on writing records of up to max_record_bytes meanwhile. */
size_t ptd_ring_copy(const ptd_ring *ring, size_t max_record_bytes, uint8_t *to, bool *ret_wrapped);
/* Lists the whole records of such a copy, oldest first. The caller frees *ret. */
int ptd_records_index(const ptd_blob *copy, const struct perf_event_header ***ret, size_t *ret_count);
