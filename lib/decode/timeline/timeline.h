/* The order of a thread's timeline: a chunk for each segment that each of its time slices touches. Like
 * segments, chunks are found from the end and only as far back as someone asks, so chunk 0 is the newest. */
#pragma once

#include "lib/decode/timeline/annotations.h"

#define PTD_CHUNK_BITS 25

typedef struct ptd_timeline {
        ptd_tracks *tracks;
        const ptd_scheduled_thread *thread;
        size_t n_slices; /* of the thread's that have a track */
        ptd_chunk *chunks;
        size_t n_chunks;
        ptd_annotations annotations;

        /* How far back the search has come. */
        size_t slices_passed;
        bool in_slice;
        uint32_t next_segment;
} ptd_timeline;

void ptd_timeline_init(ptd_timeline *timeline, ptd_tracks *tracks, const ptd_scheduled_thread *thread);
/* 1 if the thread has a chunk with that number, 0 if not. Chunks and annotations may move. */
int ptd_timeline_reach(ptd_timeline *timeline, size_t number);
void ptd_timeline_clear(ptd_timeline *timeline);

/* The times that a chunk's items lie within. They never decrease along a timeline. */
void ptd_chunk_bounds(const ptd_chunk *chunk, uint64_t *ret_from_ns, uint64_t *ret_until_ns);
