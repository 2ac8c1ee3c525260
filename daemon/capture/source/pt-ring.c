#include "daemon/capture/source/pt-ring.h"

#include <sys/mman.h>

#include "daemon/capture/perf/copy.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/format/packet.h"

/* The number of places in which a ring is searched for its oldest time stamp. */
#define HISTORY_PROBES 32
/* Taken to be more than the hardware writes in a row. */
#define MAX_PADDING_BYTES 256

/* Keeps the breaks that lie in the given bytes, and counts them from the first of these. */
static void keep_breaks(ptd_stream *stream, uint64_t first, uint64_t end) {
        size_t count = 0;

        PTD_FOREACH(at, stream->breaks, stream->n_breaks)
                if (at->offset > first && at->offset < end)
                        stream->breaks[count++] = (ptd_break){ at->offset - first, at->cause };
                else
                        free(at->cause);
        stream->n_breaks = count;
}

static uint64_t kept_charge(const ptd_pt_ring *ring) {
        return ptd_round_to_pages(ring->kept.packets.size);
}

static void drop_kept(ptd_pt_ring *ring) {
        ptd_budget_refund(ring->budget, kept_charge(ring));
        ptd_stream_clear(&ring->kept);
        ring->kept.wrapped = true;
}

static void close_event(ptd_pt_ring *ring) {
        if (!ring->header)
                return;
        if (ring->data)
                munmap(PTD_STEAL(ring->data), ring->size);
        munmap(PTD_STEAL(ring->header), PTD_PAGE_BYTES);
        ptd_event_close(ring->fd);
        ptd_budget_refund(ring->budget, PTD_PAGE_BYTES + ring->size);
}

int ptd_pt_ring_open(ptd_pt_ring *ring, const struct perf_event_attr *attr, const ptd_scope *scope,
                     pid_t tid, int cpu, size_t size, uint64_t now_ns, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = ptd_event_open(attr, scope, tid, cpu, err);
        void *memory;
        int r;

        if (fd < 0)
                return fd;
        if (kept_charge(ring) > 0 && ptd_budget_available(ring->budget) < PTD_PAGE_BYTES + size)
                drop_kept(ring);
        if (ptd_budget_charge(ring->budget, PTD_PAGE_BYTES + size) < 0)
                return ptd_error_set(err, -EDQUOT,
                                     "There is no room for another ring of %s; raise the budget",
                                     ptd_format_size(size).text);

        /* No data pages: all they would get is an AUX record, without a byte count, at each stop. */
        r = ptd_event_map(fd, PTD_PAGE_BYTES, PROT_READ | PROT_WRITE, 0, &memory, err);
        if (r < 0) {
                ptd_budget_refund(ring->budget, PTD_PAGE_BYTES + size);
                return r;
        }
        ring->fd = PTD_STEAL_FD(fd);
        ring->header = memory;
        ring->size = size;
        ring->opened_ns = now_ns;

        /* Mapping it read-only is what tells the kernel to overwrite. */
        ring->header->aux_offset = PTD_PAGE_BYTES;
        ring->header->aux_size = size;
        r = ptd_event_map(ring->fd, size, PROT_READ, PTD_PAGE_BYTES, &memory, err);
        if (r < 0) {
                close_event(ring);
                return r;
        }
        ring->data = memory;
        return 0;
}

void ptd_pt_ring_clear(ptd_pt_ring *ring) {
        close_event(ring);
        drop_kept(ring);
}

void ptd_pt_ring_enable(ptd_pt_ring *ring, bool enable) {
        if (ring->header)
                ioctl(ring->fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* An offset that counts no laps, and is published only when the event stops. */
static size_t load_head(const ptd_pt_ring *ring) {
        return __atomic_load_n(&ring->header->aux_head, __ATOMIC_ACQUIRE) & (ring->size - 1);
}

static size_t skip_padding(const ptd_pt_ring *ring, size_t offset) {
        while (offset < ring->size && ring->data[offset] == 0)
                offset++;
        return offset;
}

static bool begins_with_psb(const ptd_pt_ring *ring) {
        size_t offset = skip_padding(ring, 0);

        return offset + PTD_PSB_SIZE <= ring->size &&
               memcmp(ring->data + offset, PTD_PSB, PTD_PSB_SIZE) == 0;
}

/* The pages start zeroed, so packets beyond the head are from an earlier lap. Just before the end there may
 * be only padding, which is zeros too. The start then tells, since the first lap begins with a PSB. */
static bool has_wrapped(const ptd_pt_ring *ring, size_t head) {
        if (skip_padding(ring, PTD_MAX(head, ring->size - PTD_PAGE_BYTES)) < ring->size)
                return true;
        return head > ring->size - MAX_PADDING_BYTES && !begins_with_psb(ring);
}

static size_t used_bytes(const ptd_pt_ring *ring) {
        size_t head = load_head(ring);

        return has_wrapped(ring, head) ? ring->size : head;
}

static const ptd_pt_ring *live_ring(const ptd_pt_ring *ring) {
        return ring->borrowed ?: ring;
}

int ptd_pt_ring_copy(const ptd_pt_ring *ring, ptd_stream *ret) {
        const ptd_pt_ring *live = live_ring(ring);
        size_t count = live->header ? used_bytes(live) : 0;
        bool wrapped = live->header && count == live->size;
        const ptd_stream *kept = wrapped ? &(ptd_stream){ .wrapped = true } : &ring->kept;
        PTD_AUTO(ptd_stream_clear) ptd_stream stream = { .wrapped = kept->wrapped };
        size_t size = kept->packets.size + count;
        uint8_t *data;

        if (ptd_copy_reserve(&stream.packets, size) < 0)
                return -ENOMEM;
        data = (uint8_t *) stream.packets.data;
        if (kept->packets.size > 0)
                memcpy(data, kept->packets.data, kept->packets.size);
        if (count > 0)
                ptd_copy_from_ring(data + kept->packets.size, live->data, live->size,
                                   load_head(live) - count, count);
        ptd_copy_trim(&stream.packets, size);

        PTD_FOREACH(at, kept->breaks, kept->n_breaks)
                if (at->offset < size && ptd_stream_add_break(&stream, at->offset, at->cause) < 0)
                        return -ENOMEM;
        *ret = PTD_EXCHANGE(stream, (ptd_stream){ 0 });
        return 0;
}

static void keep_newest(ptd_stream *stream, size_t limit) {
        uint8_t *data = (uint8_t *) stream->packets.data;
        size_t excess = stream->packets.size - limit;

        if (stream->packets.size <= limit)
                return;
        memmove(data, data + excess, limit);
        keep_breaks(stream, excess, UINT64_MAX);
        ptd_copy_trim(&stream->packets, limit);
        stream->wrapped = true;
}

bool ptd_pt_ring_halve_history(ptd_pt_ring *ring) {
        uint64_t charge = kept_charge(ring);

        keep_newest(&ring->kept, charge / 2 & ~(PTD_PAGE_BYTES - 1));
        ptd_budget_refund(ring->budget, charge - kept_charge(ring));
        return charge > 0;
}

void ptd_pt_ring_retire(ptd_pt_ring *ring, const char *cause, uint64_t now_ns) {
        size_t limit = live_ring(ring)->size;
        bool is_open = live_ring(ring)->header;
        ptd_stream kept;
        bool copied;

        ptd_pt_ring_enable(ring, false);
        copied = is_open && ptd_pt_ring_copy(ring, &kept) >= 0;
        ring->borrowed = NULL;
        if (!is_open)
                return;
        ptd_pt_ring_clear(ring);
        ring->kept_until_ns = now_ns;
        if (!copied)
                return;

        keep_newest(&kept, PTD_MIN(limit, ptd_budget_available(ring->budget) & ~(PTD_PAGE_BYTES - 1)));
        if (kept.packets.size > 0 && ptd_stream_add_break(&kept, kept.packets.size, cause) < 0) {
                ptd_stream_clear(&kept);
                return;
        }
        ptd_budget_charge(ring->budget, ptd_round_to_pages(kept.packets.size));
        ring->kept = kept;
}

/* The time stamp of the first PSB+ in these bytes, which the hardware may be writing. */
static bool find_tsc(const uint8_t *data, size_t size, uint64_t *ret) {
        const uint8_t *psb = memmem(data, size, PTD_PSB, PTD_PSB_SIZE);
        ptd_header header;

        if (!psb || ptd_header_read(psb, data + size, &header) < 0 || !header.has_tsc)
                return false;
        *ret = header.tsc;
        return true;
}

/* The head of a running ring is unknown, so this looks all over it. 0 if nothing tells. */
static uint64_t history_ns(const uint8_t *data, size_t size, const ptd_clock *clock, uint64_t end_ns) {
        const ptd_tsc_conversion *conversion = &clock->conversion;
        size_t step = PTD_MAX(size / HISTORY_PROBES, PTD_PAGE_BYTES);
        uint64_t end, age = 0, tsc;

        if (conversion->mult == 0)
                return 0;
        end = ptd_ns_to_tsc(conversion, end_ns);
        for (size_t offset = 0; offset < size; offset += step)
                if (find_tsc(data + offset, PTD_MIN(step, size - offset), &tsc) &&
                    ((end - tsc) & PTD_TSC_PACKET_MASK) < PTD_TSC_PACKET_MASK / 2)
                        age = PTD_MAX(age, (end - tsc) & PTD_TSC_PACKET_MASK);
        return ptd_tsc_to_ns(conversion, end) - ptd_tsc_to_ns(conversion, end - age);
}

int ptd_pt_ring_report(ptd_pt_ring *ring, int cpu, pid_t tid, const ptd_clock *clock, uint64_t end_ns,
                       ptd_recorder_status *status) {
        ptd_buffer_status buffer = { .cpu = cpu, .tid = tid }, *slot;
        const ptd_pt_ring *live = live_ring(ring);

        if (live->header) {
                /* While the ring runs its head is stale, so packets at its end have to do as the sign. */
                buffer.wrapped = has_wrapped(live, live->size - MAX_PADDING_BYTES);
                if (buffer.wrapped)
                        drop_kept(ring);
                buffer.kind = "trace";
                buffer.size_bytes = live->size;
                buffer.charged_bytes = PTD_PAGE_BYTES + live->size;
                buffer.history_ns = buffer.wrapped ? history_ns(live->data, live->size, clock, end_ns)
                                                   : end_ns - PTD_MIN(end_ns, live->opened_ns);
                slot = PTD_APPEND(status->buffers, status->n_buffers);
                if (!slot)
                        return -ENOMEM;
                *slot = buffer;
        }
        if (kept_charge(ring) == 0)
                return 0;

        slot = PTD_APPEND(status->buffers, status->n_buffers);
        if (!slot)
                return -ENOMEM;
        *slot = (ptd_buffer_status){
                .kind = "history",
                .cpu = cpu,
                .tid = tid,
                .size_bytes = ring->kept.packets.size,
                .charged_bytes = kept_charge(ring),
                .wrapped = ring->kept.wrapped,
                .history_ns = history_ns(ring->kept.packets.data, ring->kept.packets.size, clock,
                                         ring->kept_until_ns),
        };
        return 0;
}
