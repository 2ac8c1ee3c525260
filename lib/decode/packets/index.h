/* The segments of a stream: the pieces from one PSB to the next, each of which decodes alone. They are
 * found from the end and only as far back as someone asks, so segment 0 is the newest. */
#pragma once

#include "lib/bundle/clock.h"

/* Whether a segment's times compare with those of the switch records. */
typedef enum ptd_dating {
        PTD_DATED,
        PTD_DATED_AFTER_JUMP, /* only those after the clock jumped back */
        PTD_MISDATED,
} ptd_dating;

typedef struct ptd_segment {
        size_t offset, end;
        size_t readable_end; /* of the bytes that go on without a break */
        /* Everything in the segment is dated within these, which never decrease along a stream. Where the
         * clock jumped back, the times before the jump give way: the conversion is that of the end. */
        uint64_t from_ns, until_ns;
        const char *break_cause;        /* if a break follows */
        ptd_packet_clock carried_clock; /* counts, if it is aligned, in place of a TSC in the header that is
                                           out of date */

        /* The rest is filled in by those who parse it. */
        uint64_t break_ns; /* the last clock tick before that break */
        ptd_dating dating;
} ptd_segment;

typedef struct ptd_index {
        const ptd_stream *stream;
        const ptd_timing *timing;
        ptd_segment *segments;
        size_t n_segments;
        bool complete;
        struct {
                const uint8_t *begin, *end, *psb;
        } searched; /* last, for a PSB */

        ptd_break *breaks; /* sorted; those not yet passed */
        size_t n_breaks;
} ptd_index;

int ptd_index_init(ptd_index *index, const ptd_stream *stream, const ptd_timing *timing);
void ptd_index_clear(ptd_index *index);

/* 1 if there is a segment with that number, 0 if not. Segments may move. */
int ptd_index_reach(ptd_index *index, size_t number);
/* Finds the segments [*ret_newest, *ret_end) whose times touch [from_ns, until_ns]. */
int ptd_index_range(ptd_index *index, uint64_t from_ns, uint64_t until_ns, size_t *ret_newest,
                    size_t *ret_end);

/* How a stream begins, found without indexing it. */
typedef struct ptd_stream_head {
        bool has_psb;
        bool cut;         /* the stream begins in the middle of something */
        uint64_t time_ns; /* of the first PSB; 0 if unknown */
} ptd_stream_head;

ptd_stream_head ptd_index_head(const ptd_index *index);
