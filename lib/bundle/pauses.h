/* A bundle's pauses, in an order in which those of some time are found quickly. */
#pragma once

#include "lib/bundle/bundle.h"

typedef struct ptd_ordered_pause {
        const ptd_pause *pause;
        uint64_t until_ns; /* PTD_NEVER if it did not end */
        uint64_t reach_ns; /* the latest end of this one and those before */
} ptd_ordered_pause;

typedef struct ptd_pause_index {
        ptd_ordered_pause *items; /* by their start */
        size_t count;
} ptd_pause_index;

int ptd_pause_index_init(ptd_pause_index *pauses, const ptd_bundle *bundle);
void ptd_pause_index_clear(ptd_pause_index *pauses);

/* A part of them that has all which touch [from_ns, until_ns]. */
ptd_pause_index ptd_pause_index_around(const ptd_pause_index *pauses, uint64_t from_ns, uint64_t until_ns);
