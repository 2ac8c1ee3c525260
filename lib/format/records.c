#include "lib/format/records.h"

#include "lib/base/array.h"

/* Enough to differ as TSC values on a CPU of 500 MHz or more. */
#define TIME_STEP_NS 2

typedef struct switch_record {
        struct perf_event_header header;
        ptd_perf_ids other;
        ptd_perf_sample_id id;
} switch_record;

/* Records are multiples of eight bytes and blobs start aligned, so they can be read in place. */
static const void *next_record(const ptd_blob *blob, size_t *offset, uint32_t type, size_t min_size) {
        while (*offset + sizeof(struct perf_event_header) <= blob->size) {
                const struct perf_event_header *header = (const void *) (blob->data + *offset);

                if (header->size == 0 || header->size % 8 != 0 || header->size > blob->size - *offset)
                        break;
                *offset += header->size;
                if (header->type == type && header->size >= min_size)
                        return header;
        }
        return NULL;
}

ptd_switch ptd_switch_from_perf(uint16_t misc, ptd_perf_sample_id id, const ptd_perf_ids *other) {
        return (ptd_switch){
                .time_ns = id.time_ns,
                .pid = id.pid,
                .tid = id.tid,
                .other_pid = other ? other->pid : -1,
                .other_tid = other ? other->tid : -1,
                .out = misc & PERF_RECORD_MISC_SWITCH_OUT,
                .preempted = misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
        };
}

ptd_switch ptd_switch_implied(uint64_t time_ns, int32_t pid, int32_t tid, bool out) {
        return ptd_switch_from_perf(out ? PERF_RECORD_MISC_SWITCH_OUT : 0,
                                    (ptd_perf_sample_id){ pid, tid, time_ns }, NULL);
}

static void repair_dead_thread(ptd_switch *s, const ptd_switch *before) {
        if (s->out && s->tid == -1 && !before->out && (s->pid == -1 || s->pid == before->pid)) {
                s->pid = before->pid;
                s->tid = before->tid;
        }
}

int ptd_switches_parse(const ptd_blob *blob, ptd_switch **ret, size_t *ret_count) {
        ptd_switch *switches = calloc(blob->size / sizeof(switch_record) + 1, sizeof(*switches));
        const switch_record *record;
        size_t offset = 0, count = 0;

        if (!switches)
                return -ENOMEM;

        for (; (record = next_record(blob, &offset, PERF_RECORD_SWITCH_CPU_WIDE, sizeof(*record)));
             count++) {
                switches[count] = ptd_switch_from_perf(record->header.misc, record->id, &record->other);
                if (count > 0)
                        repair_dead_thread(&switches[count], &switches[count - 1]);
        }

        *ret = switches;
        *ret_count = count;
        return 0;
}

int ptd_switches_encode(const ptd_switch *switches, size_t count, ptd_blob *ret) {
        switch_record *records = calloc(count + 1, sizeof(*records));

        if (!records)
                return -ENOMEM;

        for (size_t i = 0; i < count; i++) {
                ptd_switch s = switches[i];
                uint16_t misc = (s.out ? PERF_RECORD_MISC_SWITCH_OUT : 0) |
                                (s.preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0);

                if (i > 0) {
                        repair_dead_thread(&s, &switches[i - 1]);
                        /* A clock that really went back is left as it is, for the decoder to report. */
                        if (s.time_ns >= switches[i - 1].time_ns)
                                s.time_ns = PTD_MAX(s.time_ns, records[i - 1].id.time_ns + TIME_STEP_NS);
                }
                records[i] = (switch_record){
                        .header = { PERF_RECORD_SWITCH_CPU_WIDE, misc, sizeof(switch_record) },
                        .other = { s.other_pid, s.other_tid },
                        .id = { s.pid, s.tid, s.time_ns },
                };
        }

        *ret = (ptd_blob){ .storage = PTD_BLOB_HEAP,
                           .data = (void *) records,
                           .size = count * sizeof(*records) };
        return 0;
}

bool ptd_samples_next(const ptd_blob *blob, size_t *offset, ptd_sample *ret) {
        const struct perf_event_header *header =
                next_record(blob, offset, PERF_RECORD_SAMPLE, sizeof(*header) + sizeof(ptd_perf_sample));
        const ptd_perf_sample *record;
        const ptd_sample_tail *tail;
        size_t count, markers = 0;

        if (!header)
                return false;

        record = ptd_perf_body(header, sizeof(*record));
        tail = ptd_sample_read_tail(header);
        count = PTD_MIN(record->n_frames,
                        (header->size - sizeof(*header) - sizeof(*record)) / sizeof(uint64_t));
        while (markers < count && record->frames[markers] >= (uint64_t) PERF_CONTEXT_MAX)
                markers++;

        *ret = (ptd_sample){
                .address = record->address,
                .pid = record->pid,
                .tid = record->tid,
                .time_ns = record->time_ns,
                .frames = record->frames + markers,
                .n_frames = count - markers,
                .stack = ptd_sample_tail_stack(tail),
                .in_kernel = tail && tail->in_kernel,
                .system_call = tail ? tail->system_call - 1 : -1,
        };
        return true;
}

bool ptd_waits_next(const ptd_blob *blob, size_t *offset, ptd_wait_record *ret) {
        const struct perf_event_header *header;

        while ((header = next_record(blob, offset, PERF_RECORD_SAMPLE, 0)))
                if (ptd_wait_read(header, ret))
                        return true;
        return false;
}
