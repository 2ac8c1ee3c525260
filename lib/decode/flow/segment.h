/* Decodes one segment for all of its threads. */
#pragma once

#include "lib/decode/flow/reference.h"
#include "lib/decode/flow/section.h"
#include "lib/decode/flow/walker.h"
#include "lib/decode/owners/track.h"

/* A run of instructions, an event or an error. */
typedef struct ptd_span {
        uint8_t kind; /* ptd_item_kind */
        uint8_t code; /* ptd_event or ptd_fault */
        bool opens;   /* an interrupt led here */
        bool closes;  /* nothing is known of what came next */
        ptd_stay_range stays;
        /* No span from this one on concerns a stay before the first, and none up to it one from the end on.
         */
        ptd_stay_range envelope;
        uint32_t first_step, end_step;
        /* The ticks among the instructions. Those before first_tick came before the span. */
        uint32_t first_tick, end_tick;
        uint32_t bytes; /* of trace, since the span before */
        uint64_t position, count;
        uint64_t address; /* of an event or error; or where the last instruction led */
        const char *cause;
        uint64_t from_ns, until_ns; /* bounds of the stretch */
} ptd_span;

/* Zeroed at first, and then reused. */
typedef struct ptd_decoded {
        ptd_path path;
        ptd_span *spans;
        size_t n_spans;
        ptd_tick *ticks;
        size_t n_ticks, ticks_capacity;
        ptd_sections sections; /* of a whole segment whose path is kept, if it can be cut */

        bool fell_back, clock_jumped;
        uint64_t unattributed_stretches, unattributed_bytes, foreign_bytes, undecoded_bytes;
} ptd_decoded;

void ptd_decoded_clear(ptd_decoded *decoded);
size_t ptd_decoded_memory_bytes(const ptd_decoded *decoded);

/* What one job decodes with. */
typedef struct ptd_worker {
        ptd_trace *trace;
        ptd_survey survey;
        ptd_view view;
        ptd_returns returns;
        ptd_reference reference;
        ptd_walker walker;
} ptd_worker;

/* NULL if memory is short. */
ptd_worker *ptd_worker_new(ptd_trace *trace);
void ptd_worker_free(ptd_worker *worker);

/* Without ret->path.keep, instructions are only counted. -EFBIG if the segment is over a limit. */
int ptd_segment_decode(ptd_worker *worker, const ptd_track *track, const ptd_segment *segment,
                       ptd_decoded *ret);
/* Gives the section's stays what the whole segment would. */
int ptd_section_decode(ptd_worker *worker, const ptd_track *track, const ptd_segment *segment,
                       const ptd_sections *sections, const ptd_section *section, ptd_decoded *ret);
