/* Plain calls in a row, as the decoder has paired them, and what it takes to date them. */
#pragma once

#include "lib/analysis/stack/call-block.h"
#include "lib/analysis/stack/stack.h"
#include "lib/decode/flow/path.h"

/* The time between two ticks, in the form that takes the fewest instructions. */
typedef struct ptd_steady_clock {
        uint64_t rate, offset;
} ptd_steady_clock;

/* Those of some ticks in a row. They count 32 bits of nanoseconds from a common base. */
typedef struct ptd_steady_clocks {
        const ptd_steady_clock *items;
        uint32_t first_tick;
} ptd_steady_clocks;

static PTD_ALWAYS_INLINE uint32_t ptd_steady_clocks_ns(ptd_steady_clocks clocks, ptd_run_moment moment) {
        const ptd_steady_clock *clock = &clocks.items[moment.n_ticks - clocks.first_tick];

        return (clock->rate * moment.position + clock->offset) >> 32;
}

/* They are within the limits of a ptd_call_block. */
struct ptd_paired_block {
        ptd_call_block brief; /* but for its calls */
        const ptd_paired_call *calls;
        ptd_steady_clocks clocks;
};

/* Writes its calls in the form that lasts. */
void ptd_paired_block_abridge(const ptd_paired_block *block, ptd_brief_call *ret);
