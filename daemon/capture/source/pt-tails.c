#include "daemon/capture/source/pt-tails.h"

#include <poll.h>

#include "lib/format/perf-record.h"

/* QUIT to FPE, SEGV and SYS, unless they are ignored or pending already. The copy is made when the signal is
 * raised, since other threads may get the CPU before it is delivered. */
#define FAULT_FILTER "result == 0 && ((sig >= 3 && sig <= 8) || sig == 11 || sig == 31)"
#define MIN_RING_BYTES (128 * PTD_KIB)
/* No record can be larger. */
#define MAX_RECORD_BYTES (64 * PTD_KIB)
#define HEADROOM_BYTES 256
/* The BPF program notes the time before or after the kernel has made this copy. */
#define SAME_SIGNAL_NS (50 * PTD_NS_PER_MSEC)
/* A PSB and the time stamp after it tell one place in a ring from all others. */
#define LANDMARK_BYTES 64

/* A sample with TID, TIME and AUX. */
typedef struct tail_record {
        ptd_perf_sample_id id;
        uint64_t size;
        uint8_t packets[];
} tail_record;

void ptd_pt_tails_open(ptd_pt_tails *tails, ptd_rings settings, const ptd_cpus *cpus, uint64_t tracepoint,
                       int switch_program, uint64_t buffer_bytes) {
        if (!tails->rings.size) {
                tails->rings = settings;
                tails->rings.kind = "triggers";
                tails->rings.size =
                        PTD_MIN(PTD_MAX(buffer_bytes / 2, MIN_RING_BYTES), PTD_MAX_TAIL_RING_BYTES);

                tails->attr = ptd_event_attr(settings.clock, PERF_TYPE_TRACEPOINT, tracepoint);
                tails->attr.exclude_kernel = false;
                tails->attr.write_backward = true;
                tails->attr.sample_period = 1;
                tails->attr.sample_type |= PERF_SAMPLE_AUX;
                tails->attr.aux_sample_size =
                        PTD_MIN(tails->rings.size / 4, MAX_RECORD_BYTES) - HEADROOM_BYTES;
        }
        tails->switch_program = switch_program;
        ptd_rings_open(&tails->rings, cpus, NULL);
}

/* An event hangs up when its task and all who inherited it have exited. */
static void reap(ptd_pt_tails *tails) {
        size_t kept = 0;

        PTD_FOREACH(fd, tails->fds, tails->n_fds) {
                struct pollfd state = { .fd = *fd };

                if (poll(&state, 1, 0) > 0 && state.revents & POLLHUP)
                        ptd_event_close(*fd);
                else
                        tails->fds[kept++] = *fd;
        }
        tails->n_fds = tails->n_fds_after_reaping = kept;
}

/* Takes over the descriptor, which may be an error. program is 0 for the signals' event. */
static void add_event(ptd_pt_tails *tails, int opened, int cpu, int program) {
        PTD_AUTO(ptd_closep) int fd = opened;
        int *slot;

        if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, tails->rings.by_cpu[cpu].fd) < 0 ||
            (program ? ioctl(fd, PERF_EVENT_IOC_SET_BPF, program)
                     : ioctl(fd, PERF_EVENT_IOC_SET_FILTER, FAULT_FILTER)) < 0 ||
            (!tails->muted && ioctl(fd, PERF_EVENT_IOC_ENABLE, 0) < 0))
                return;
        slot = PTD_APPEND(tails->fds, tails->n_fds);
        if (slot)
                *slot = PTD_STEAL_FD(fd);
}

void ptd_pt_tails_attach(ptd_pt_tails *tails, int pt_fd, const ptd_scope *scope, pid_t tid, int cpu) {
        struct perf_event_attr switches = tails->attr;

        if ((size_t) cpu >= tails->rings.count || !tails->rings.by_cpu[cpu].header)
                return;
        if (tails->n_fds >= 2 * tails->n_fds_after_reaping)
                reap(tails);
        add_event(tails, ptd_event_open_in_group(&tails->attr, scope, tid, cpu, pt_fd, NULL), cpu, 0);

        /* On tasks, it would take a descriptor for each thread and CPU. */
        if (tid != 0 || !tails->switch_program)
                return;
        switches.type = PERF_TYPE_SOFTWARE;
        switches.config = PERF_COUNT_SW_CONTEXT_SWITCHES;
        add_event(tails, ptd_event_open_in_group(&switches, scope, tid, cpu, pt_fd, NULL), cpu,
                  tails->switch_program);
}

void ptd_pt_tails_detach(ptd_pt_tails *tails) {
        PTD_FOREACH(fd, tails->fds, tails->n_fds)
                ptd_event_close(*fd);
        free(PTD_STEAL(tails->fds));
        tails->n_fds = tails->n_fds_after_reaping = 0;
}

void ptd_pt_tails_close(ptd_pt_tails *tails) {
        ptd_pt_tails_detach(tails);
        ptd_rings_close(&tails->rings);
}

void ptd_pt_tails_mute(ptd_pt_tails *tails, bool mute) {
        if (PTD_EXCHANGE(tails->muted, mute) == mute)
                return;
        PTD_FOREACH(fd, tails->fds, tails->n_fds)
                ioctl(*fd, mute ? PERF_EVENT_IOC_DISABLE : PERF_EVENT_IOC_ENABLE, 0);
}

static const tail_record *nearest(const struct perf_event_header **records, size_t count, pid_t tid,
                                  uint64_t time_ns) {
        uint64_t best_ns = SAME_SIGNAL_NS;
        const tail_record *best = NULL;

        PTD_FOREACH(record, records, count) {
                const tail_record *tail = ptd_perf_body(*record, sizeof(*tail));
                uint64_t apart_ns;

                if ((*record)->type != PERF_RECORD_SAMPLE || !tail || tail->id.tid != tid ||
                    tail->size == 0 || !ptd_perf_body(*record, sizeof(*tail) + tail->size))
                        continue;
                apart_ns = PTD_MAX(tail->id.time_ns, time_ns) - PTD_MIN(tail->id.time_ns, time_ns);
                if (apart_ns < best_ns) {
                        best_ns = apart_ns;
                        best = tail;
                }
        }
        return best;
}

int ptd_pt_tails_find(const ptd_pt_tails *tails, int cpu, pid_t tid, uint64_t time_ns, ptd_blob *ret) {
        const ptd_ring *ring = (size_t) cpu < tails->rings.count ? &tails->rings.by_cpu[cpu] : NULL;
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        PTD_AUTO(ptd_freep) uint8_t *data = NULL;
        const tail_record *tail;
        ptd_blob copy = { 0 };
        size_t count;
        bool wrapped;

        if (!ring || !ring->header)
                return 0;
        copy.data = data = malloc(ring->size);
        if (!data)
                return -ENOMEM;
        copy.size = ptd_ring_copy(ring, tails->attr.aux_sample_size + HEADROOM_BYTES, data, &wrapped);
        if (ptd_records_index(&copy, &records, &count) < 0)
                return -ENOMEM;

        tail = nearest(records, count, tid, time_ns);
        if (!tail)
                return 0;
        *ret = (ptd_blob){ .storage = PTD_BLOB_HEAP, .size = tail->size, .data = malloc(tail->size) };
        if (!ret->data) {
                *ret = (ptd_blob){ 0 };
                return -ENOMEM;
        }
        memcpy((uint8_t *) ret->data, tail->packets, tail->size);
        return 0;
}

static const uint8_t *last_psb(const ptd_blob *tail) {
        const uint8_t *end = tail->data + tail->size, *last = NULL;

        for (const uint8_t *at = tail->data; (at = memmem(at, end - at, PTD_PSB, PTD_PSB_SIZE));
             at += PTD_PSB_SIZE)
                last = at;
        return last;
}

static int prepend(ptd_stream *stream, const uint8_t *bytes, size_t size, const char *cause) {
        PTD_AUTO(ptd_stream_clear) ptd_stream longer = { .wrapped = true };
        uint8_t *data = malloc(size + stream->packets.size);

        if (!data)
                return -ENOMEM;
        longer.packets =
                (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = data, .size = size + stream->packets.size };
        memcpy(mempcpy(data, bytes, size), stream->packets.data, stream->packets.size);

        if (cause && ptd_stream_add_break(&longer, size, cause) < 0)
                return -ENOMEM;
        PTD_FOREACH(at, stream->breaks, stream->n_breaks)
                if (ptd_stream_add_break(&longer, size + at->offset, at->cause) < 0)
                        return -ENOMEM;
        *stream = PTD_EXCHANGE(longer, *stream);
        return 0;
}

int ptd_pt_tail_restore(const ptd_blob *tail, ptd_stream *stream) {
        const uint8_t *psb = tail->size > 0 && stream->wrapped ? last_psb(tail) : NULL, *same;
        size_t before, kept;

        if (!psb || stream->packets.size == 0)
                return 0;
        before = psb - tail->data;
        same = memmem(stream->packets.data, stream->packets.size, psb,
                      PTD_MIN(tail->size - before, LANDMARK_BYTES));
        if (!same)
                return prepend(stream, tail->data, tail->size, PTD_BREAK_AFTER_FAULT);

        kept = same - stream->packets.data;
        return kept < before ? prepend(stream, tail->data, before - kept, NULL) : 0;
}
