#include "daemon/capture/perf/ring.h"

#include <sys/mman.h>

#include "daemon/capture/perf/copy.h"

static void ring_close(ptd_rings *rings, ptd_ring *ring) {
        if (!ring->header)
                return;
        sd_event_source_disable_unref(ring->source);
        munmap(ring->header, PTD_PAGE_BYTES + ring->size);
        close(ring->fd);
        ptd_budget_refund(rings->budget, PTD_PAGE_BYTES + ring->size);
        *ring = (ptd_ring){ 0 };
}

static size_t size_on(const ptd_rings *rings, size_t cpu) {
        return !rings->allowed || rings->allowed[cpu] ? rings->size
                                                      : PTD_MIN(rings->size, PTD_SPARE_RING_BYTES);
}

static int ring_open(ptd_rings *rings, int cpu, ptd_error *err) {
        struct perf_event_attr attr = ptd_dummy_attr(rings->clock);
        size_t size = size_on(rings, cpu), total = PTD_PAGE_BYTES + size;
        ptd_ring *ring = &rings->by_cpu[cpu];
        PTD_AUTO(ptd_closep) int fd = -1;
        void *memory;
        int r;

        attr.write_backward = !rings->handler;
        attr.watermark = true;
        attr.wakeup_watermark = rings->handler ? 1 : size;
        fd = ptd_event_open(&attr, &(ptd_scope){ .kind = PTD_SCOPE_THREADS }, 0, cpu, err);
        if (fd < 0)
                return fd;
        if (ptd_budget_charge(rings->budget, total) < 0)
                return ptd_error_set(err, -EDQUOT, "The budget has no room for CPU %d's rings; raise it",
                                     cpu);

        /* A mapping that cannot store the tail is what tells the kernel to overwrite. */
        r = ptd_event_map(fd, total, rings->handler ? PROT_READ | PROT_WRITE : PROT_READ, 0, &memory, err);
        if (r < 0) {
                ptd_budget_refund(rings->budget, total);
                return r;
        }
        *ring = (ptd_ring){
                .fd = PTD_STEAL_FD(fd),
                .header = memory,
                .data = (uint8_t *) memory + PTD_PAGE_BYTES,
                .size = size,
        };
        if (!rings->handler)
                return 0;

        r = sd_event_add_io(rings->event, &ring->source, ring->fd, EPOLLIN, rings->handler, rings->userdata);
        if (r >= 0)
                r = sd_event_source_set_priority(ring->source, rings->priority);
        if (r < 0) {
                ring_close(rings, ring);
                return ptd_error_set(err, r, "Cannot watch a ring: %m");
        }
        return 0;
}

uint64_t ptd_rings_cost(const ptd_rings *rings, const ptd_cpus *cpus) {
        uint64_t bytes = 0;

        for (size_t cpu = 0; cpu < cpus->n_possible; cpu++)
                if (cpus->online[cpu] && !(rings->by_cpu && rings->by_cpu[cpu].header))
                        bytes += PTD_PAGE_BYTES + size_on(rings, cpu);
        return bytes;
}

int ptd_rings_open(ptd_rings *rings, const ptd_cpus *cpus, ptd_error *err) {
        if (!rings->by_cpu) {
                rings->by_cpu = calloc(cpus->n_possible, sizeof(*rings->by_cpu));
                if (!rings->by_cpu)
                        return ptd_error_oom(err);
                rings->count = cpus->n_possible;
        }
        for (size_t cpu = 0; cpu < rings->count; cpu++) {
                ptd_ring *ring = &rings->by_cpu[cpu];
                int r;

                if (cpus->online[cpu] && ring->size < size_on(rings, cpu) &&
                    size_on(rings, cpu) <= ptd_budget_available(rings->budget))
                        ring_close(rings, ring);
                r = cpus->online[cpu] && !ring->header ? ring_open(rings, cpu, err) : 0;
                if (r < 0)
                        return r;
        }
        return 0;
}

void ptd_rings_close(ptd_rings *rings) {
        PTD_FOREACH(ring, rings->by_cpu, rings->count)
                ring_close(rings, ring);
        free(PTD_STEAL(rings->by_cpu));
        rings->count = 0;
}

void ptd_rings_pause(ptd_rings *rings, bool pause) {
        PTD_FOREACH(ring, rings->by_cpu, rings->count)
                if (ring->header)
                        ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, (unsigned long) pause);
}

static uint64_t load_head(const ptd_ring *ring) {
        return __atomic_load_n(&ring->header->data_head, __ATOMIC_ACQUIRE);
}

/* A backward ring's head counts down from 0. */
static bool has_wrapped(const ptd_ring *ring) {
        return -load_head(ring) > ring->size;
}

int ptd_rings_report(const ptd_rings *rings, ptd_recorder_status *status) {
        PTD_FOREACH(ring, rings->by_cpu, rings->count) {
                ptd_buffer_status *buffer;

                if (!ring->header)
                        continue;
                buffer = PTD_APPEND(status->buffers, status->n_buffers);
                if (!buffer)
                        return -ENOMEM;
                *buffer = (ptd_buffer_status){
                        .kind = rings->kind,
                        .cpu = ring - rings->by_cpu,
                        .size_bytes = ring->size,
                        .charged_bytes = PTD_PAGE_BYTES + ring->size,
                        .wrapped = !rings->handler && has_wrapped(ring),
                };
        }
        return 0;
}

size_t ptd_ring_pending_bytes(const ptd_ring *ring) {
        return ring->header ? load_head(ring) - ring->header->data_tail : 0;
}

bool ptd_ring_peek(const ptd_ring *ring, size_t skipped, struct perf_event_header *ret) {
        size_t pending = ptd_ring_pending_bytes(ring);
        uint64_t position;

        if (pending < skipped + sizeof(*ret))
                return false;
        position = ring->header->data_tail + skipped;
        ptd_copy_from_ring(ret, ring->data, ring->size, position, sizeof(*ret));
        if (ret->size < sizeof(*ret) || ret->size > PTD_MIN(pending - skipped, PTD_RECORD_MAX_BYTES))
                return false;
        ptd_copy_from_ring(ret, ring->data, ring->size, position, ret->size);
        return true;
}

void ptd_ring_consume(ptd_ring *ring, size_t size) {
        if (size > 0)
                __atomic_store_n(&ring->header->data_tail, ring->header->data_tail + size, __ATOMIC_RELEASE);
}

size_t ptd_ring_copy(const ptd_ring *ring, size_t max_record_bytes, uint8_t *to, bool *ret_wrapped) {
        uint64_t head = load_head(ring), written = -head, spoiled, sound;

        ptd_copy_from_ring(to, ring->data, ring->size, head, PTD_MIN(written, ring->size));
        __atomic_thread_fence(__ATOMIC_ACQUIRE);

        /* What came in meanwhile, and one record whose head is not yet published, replaced the oldest bytes.
         */
        spoiled = head - load_head(ring) + max_record_bytes;
        sound = spoiled < ring->size ? ring->size - spoiled : 0;
        *ret_wrapped = written > sound;
        return PTD_MIN(written, sound);
}

int ptd_records_index(const ptd_blob *copy, const struct perf_event_header ***ret, size_t *ret_count) {
        const struct perf_event_header **records = NULL;
        size_t count = 0;

        for (size_t offset = 0; copy->size - offset >= sizeof(**records);) {
                const struct perf_event_header *record = (const void *) (copy->data + offset), **slot;

                if (record->size == 0 || record->size % 8 != 0 || record->size > copy->size - offset)
                        break;
                slot = PTD_APPEND(records, count);
                if (!slot) {
                        free(records);
                        return -ENOMEM;
                }
                *slot = record;
                offset += record->size;
        }
        for (size_t i = 0; i < count / 2; i++)
                records[i] = PTD_EXCHANGE(records[count - 1 - i], records[i]);

        *ret = records;
        *ret_count = count;
        return 0;
}
