/* What a timeline learns from the bundle rather than the packets: moves, losses, pauses and execs. */
#pragma once

#include <ptd/cursor.h>

#include "lib/decode/timeline/chunk.h"

/* An event or error that the bundle tells of, rather than the packets. */
typedef struct ptd_annotation {
        uint64_t time_ns; /* it goes before the first stretch that began this late; PTD_NEVER is last */
        const char *cause;
        const ptd_pause *pause; /* whose exact place is yet to be found */
        uint8_t kind;           /* ptd_item_kind */
        uint8_t code;           /* ptd_event or ptd_fault */
} ptd_annotation;

/* Those of one thread. Zeroed, then given the first two. */
typedef struct ptd_annotations {
        ptd_tracks *tracks;
        const ptd_scheduled_thread *thread;

        ptd_annotation *items; /* in the order in which chunks were given them */
        size_t count;
        ptd_annotation
                *waiting; /* those of the current time slice that have no chunk yet, the oldest first */
        size_t n_waiting;
} ptd_annotations;

/* Makes the annotations of one of the thread's time slices wait for their chunks. */
int ptd_annotations_begin_slice(ptd_annotations *t, size_t number);
/* Gives a chunk of that time slice its annotations, the newest chunk first. The oldest takes all that are
 * left. */
int ptd_annotations_give(ptd_annotations *t, ptd_chunk *chunk, bool is_oldest);
void ptd_annotations_clear(ptd_annotations *t);
