/* What decoding makes of a segment. */
#pragma once

#include "lib/decode/flow/path.h"
#include "lib/decode/flow/section.h"
#include "lib/decode/owners/attribute.h"

/* A run of instructions, an event or an error. */
typedef struct ptd_span {
        uint8_t kind;   /* ptd_item_kind */
        uint8_t code;   /* ptd_event or ptd_fault */
        bool opens;     /* an interrupt led here */
        bool closes;    /* nothing is known of what came next */
        bool contained; /* see ptd_item */
        ptd_slice_range slices;
        /* No span from this one on concerns a time slice before the first, and none up to it one from the
         * end on.
         */
        ptd_slice_range envelope;
        uint32_t first_step, end_step;
        uint32_t first_passage; /* in words */
        /* The ticks among the instructions. Those before first_tick came before the span. */
        uint32_t first_tick, end_tick;
        uint32_t bytes; /* of trace, since the span before */
        uint64_t position, count;
        uint64_t address; /* of an event or error; or where the last instruction led */
        const char *cause;
        uint64_t from_ns, until_ns; /* bounds of the stretch */
} ptd_span;

/* Zeroed at first, and then reused. */
typedef struct ptd_decoded_segment {
        ptd_segment_path path;
        ptd_span *spans;
        size_t n_spans;
        ptd_tick *ticks;
        size_t n_ticks, ticks_capacity;
        ptd_sections sections; /* of a whole segment whose path is kept, if it can be cut */

        bool fell_back;
        bool clock_in_doubt; /* it jumps or does not fit the schedule; found only when counting */
        uint64_t unattributed_stretches, unattributed_bytes, foreign_bytes, undecoded_bytes;
} ptd_decoded_segment;

/* Takes over the ticks, and fills in what can be known only once all spans are there. */
int ptd_decoded_finish(ptd_decoded_segment *decoded, const ptd_parsed_segment *parsed);
void ptd_decoded_clear(ptd_decoded_segment *decoded);
size_t ptd_decoded_memory_bytes(const ptd_decoded_segment *decoded);
