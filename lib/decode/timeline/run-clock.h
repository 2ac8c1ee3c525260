/* Numbers and dates the instructions of a run, going forward. */
#pragma once

#include "lib/decode/timeline/layout.h"

typedef struct ptd_run_clock {
        const ptd_chunk_layout *layout;
        const ptd_span *span;
        uint64_t id_base;       /* an instruction's id less its position */
        uint32_t tick;          /* the next one */
        uint32_t tick_position; /* its position, or UINT32_MAX */
        ptd_slope slope;
} ptd_run_clock;

static inline void ptd_run_clock_aim(ptd_run_clock *clock, uint32_t tick) {
        clock->tick = tick;
        clock->tick_position =
                tick < clock->span->end_tick ? clock->layout->decoded->ticks[tick].position : UINT32_MAX;
}

/* Passes the ticks before an instruction. */
static inline void ptd_run_clock_pass(ptd_run_clock *clock, uint32_t position) {
        for (; clock->tick_position <= position; clock->id_base++)
                ptd_run_clock_aim(clock, clock->tick + 1);
        clock->slope = ptd_layout_slope(clock->layout, clock->tick);
}
