/* Reading the samples and waits that carry a stack. stack-layout.h has their bytes. */
#pragma once

#include "lib/format/perf-record.h"
#include "lib/format/stack-layout.h"

/* It points into a record. */
typedef struct ptd_packed_stack {
        const ptd_stack_head *head; /* NULL if there is none */
        const __u64 *words;
} ptd_packed_stack;

typedef struct ptd_wait_record {
        uint64_t time_ns; /* when the thread was woken or throttled */
        const ptd_wait_body *body;
        ptd_packed_stack stack, waker_stack;
} ptd_wait_record;

/* Both take any record, and check its size. */
const ptd_sample_tail *ptd_sample_read_tail(const struct perf_event_header *record);
bool ptd_wait_read(const struct perf_event_header *record, ptd_wait_record *ret);

/* The tail may be NULL. */
ptd_packed_stack ptd_sample_tail_stack(const ptd_sample_tail *tail);
