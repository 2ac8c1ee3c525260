/* The segments and sections that were decoded last, within a memory budget, and how each shared segment was
 * cut. Only the thread that uses the trace calls these. */
#pragma once

#include "lib/decode/timeline/chunk.h"
#include "lib/decode/timeline/jobs.h"

typedef struct ptd_slot {
        ptd_pool_job job;
        struct ptd_cache *cache;
        const ptd_track *track;
        size_t number;
        ptd_segment segment;
        const ptd_sections *sections;
        const ptd_section *section; /* NULL if it holds the whole segment */

        ptd_decoded_segment decoded;
        int result;
        bool started;
        unsigned users;
        uint64_t last_used;
        size_t bytes; /* as last counted */
} ptd_slot;

/* Zeroed, then given the first two. */
typedef struct ptd_cache {
        ptd_tracks *tracks;
        ptd_jobs *jobs;

        ptd_slot **slots;
        size_t n_slots, n_in_use, bytes;
        uint64_t uses;
        ptd_map sections; /* by track and segment */
} ptd_cache;

/* Holds a slot for a chunk that has a segment. NULL if memory is short. */
ptd_slot *ptd_cache_hold(ptd_cache *cache, const ptd_chunk *chunk, ptd_interest interest);
/* Has a job decode it, unless that was done. */
void ptd_slot_prefetch(ptd_slot *slot);
/* Returns when it is decoded, with the result. */
int ptd_slot_wait(ptd_slot *slot);
/* A slot that will hardly be wanted again is the first to be reused, while its memory is warm. */
void ptd_slot_release(ptd_slot *slot, bool wanted_again);

void ptd_cache_clear(ptd_cache *cache);
