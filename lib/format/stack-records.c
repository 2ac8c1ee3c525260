#include "lib/format/stack-records.h"

/* What follows a sample's call chain, if it is of that kind and has size bytes, and how many words follow
 * those. */
static const void *raw_data(const struct perf_event_header *record, uint8_t kind, size_t size,
                            size_t *ret_n_words) {
        const ptd_perf_sample *sample = ptd_perf_body(record, sizeof(*sample) + size);
        const ptd_sample_tail *raw;
        size_t room;

        if (record->type != PERF_RECORD_SAMPLE || !sample)
                return NULL;
        room = (record->size - sizeof(*record) - sizeof(*sample) - size) / sizeof(uint64_t);
        if (sample->n_frames > room)
                return NULL;
        raw = (const void *) (sample->frames + sample->n_frames);
        *ret_n_words = room - sample->n_frames;
        return raw->kind == kind ? raw : NULL;
}

static ptd_packed_stack pack(const ptd_stack_head *head, const __u64 *words) {
        return (ptd_packed_stack){ head->address ? head : NULL, words };
}

const ptd_sample_tail *ptd_sample_read_tail(const struct perf_event_header *record) {
        size_t n_words;
        const ptd_sample_tail *tail = raw_data(record, PTD_RAW_SAMPLE, sizeof(*tail), &n_words);

        return tail && tail->stack.n_words <= n_words ? tail : NULL;
}

ptd_packed_stack ptd_sample_tail_stack(const ptd_sample_tail *tail) {
        return tail ? pack(&tail->stack, (const __u64 *) (tail + 1)) : (ptd_packed_stack){ 0 };
}

bool ptd_wait_read(const struct perf_event_header *record, ptd_wait_record *ret) {
        size_t n_words;
        const ptd_wait_body *body = raw_data(record, PTD_RAW_WAIT, sizeof(*body), &n_words);
        const __u64 *words;

        if (!body || body->stack.n_words > n_words ||
            body->waker_stack.n_words > n_words - body->stack.n_words)
                return false;
        words = (const __u64 *) (body + 1);
        *ret = (ptd_wait_record){
                .time_ns = ((const ptd_perf_sample *) (record + 1))->time_ns,
                .body = body,
                .stack = pack(&body->stack, words),
                .waker_stack = pack(&body->waker_stack, words + body->stack.n_words),
        };
        return true;
}
