/* The steps of a run, for a reader that follows them itself because making items would take longer. */
#pragma once

#include "lib/decode/timeline/call-filter.h"
#include "lib/decode/timeline/layout.h"

/* Numbers and dates the instructions of a run, going forward. */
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

/* The reader moves step, clock and delivered along, and may stop within a step. */
struct ptd_route {
        const ptd_path_step *step, *end; /* each has another before and after it in the run */
        ptd_call_filter *filter;         /* its view is on the run's code */
        ptd_run_clock clock;
        /* The position after the last instruction that the reader knows of. It wraps if that was in an
         * earlier run. */
        uint32_t delivered;
};

/* No id in the run is higher. */
static inline uint64_t ptd_route_last_id(const ptd_route *route) {
        const ptd_run_clock *clock = &route->clock;

        return clock->id_base + (clock->span->end_tick - clock->tick) + clock->span->position +
               clock->span->count;
}
