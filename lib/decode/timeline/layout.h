/* A chunk of a timeline, decoded: its spans and annotations in order, with their items numbered and dated.
 */
#pragma once

#include "lib/decode/timeline/cache.h"
#include "lib/decode/timeline/item.h"
#include "lib/decode/timeline/timeline.h"

typedef struct ptd_part {
        const ptd_span *span;      /* or else the annotation counts */
        ptd_annotation annotation; /* with the time that is shown */
        uint32_t ordinal;          /* of its first item */
} ptd_part;

static inline bool ptd_part_is_gap(const ptd_part *part) {
        unsigned kind = part->span ? part->span->kind : part->annotation.kind;
        unsigned code = part->span ? part->span->code : part->annotation.code;

        return ptd_item_is_gap(&(ptd_item){ .kind = kind, .event = kind == PTD_ITEM_EVENT ? code : 0 });
}

/* Zeroed at first, and then reused. */
typedef struct ptd_chunk_layout {
        const ptd_timeline *timeline;
        const ptd_graph *graph;
        size_t number; /* of the chunk */
        ptd_slot *slot;
        const ptd_decoded_segment *decoded; /* NULL if the chunk has only annotations */
        const ptd_timing *timing;
        uint64_t first_id;
        uint64_t from_ns, until_ns;
        int32_t cpu;

        ptd_part *parts;
        size_t n_parts;
        uint32_t n_items;
        ptd_interest interest; /* the owner may set it, and it outlasts the chunk */
} ptd_chunk_layout;

/* Ids count down from the end of the timeline, so that they are known without reading its start. They fit
 * in 53 bits, which is what JSON readers keep. */
static inline uint64_t ptd_chunk_first_id(size_t number) {
        return ((UINT64_C(1) << PTD_CHUNK_BITS) - 1 - number) << PTD_ORDINAL_BITS;
}

static inline size_t ptd_id_chunk(uint64_t id) {
        return ((size_t) 1 << PTD_CHUNK_BITS) - 1 - (id >> PTD_ORDINAL_BITS);
}

static inline uint32_t ptd_id_ordinal(uint64_t id) {
        return id & ((UINT32_C(1) << PTD_ORDINAL_BITS) - 1);
}

/* Lets go of the chunk before. The timeline must have reached the new one. */
int ptd_layout_open(ptd_chunk_layout *layout, const ptd_timeline *timeline, ptd_cache *cache, size_t number);
void ptd_layout_close(ptd_chunk_layout *layout, bool wanted_again);
void ptd_layout_clear(ptd_chunk_layout *layout);

/* For a part with instructions. */
ptd_run_bounds ptd_layout_run_bounds(const ptd_chunk_layout *layout, const ptd_part *part);

/* Time between two ticks, which passes evenly over the instructions. */
typedef struct ptd_slope {
        uint64_t tsc; /* of the first */
        uint64_t from_ns;
        uint64_t rate; /* nanoseconds for 2^32 instructions */
        uint32_t position;
} ptd_slope;

/* The slope that follows the first n_ticks ticks. */
ptd_slope ptd_layout_slope(const ptd_chunk_layout *layout, uint32_t n_ticks);

static inline uint64_t ptd_slope_time_ns(const ptd_slope *slope, uint32_t position) {
        return slope->from_ns +
               (uint64_t) (((unsigned __int128) slope->rate * (position - slope->position)) >> 32);
}
