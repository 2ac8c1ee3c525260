/* Many short, plain calls in a row, for readers that have a loop of their own for them. */
#pragma once

#include "lib/analysis/stack/call.h"

#define PTD_BLOCK_LIMIT_CALLS 2048
#define PTD_BLOCK_LIMIT_DEPTH 255

/* From one moment to a later one that is near. */
typedef struct ptd_distance {
        uint16_t position, time_ns, n_ticks;
} ptd_distance;

enum {
        PTD_BY_TAIL_CALL = 1,
        PTD_ENDS_IN_TAIL_CALL = 2,
};

/* It began with a call or a tail call, ended with a return or a tail call, and saw no gap and no switch. */
typedef struct ptd_brief_call {
        uint64_t call_site;
        uint32_t function, stub; /* ids; no stub has 0 */
        ptd_distance from;       /* the block's base */
        uint8_t depth;           /* below the block's */
        uint8_t tail_calls;
        ptd_distance until;
        uint16_t n_inside; /* so many of the next are its callees, and theirs */
} ptd_brief_call;

/* In the order of their starts. All have ended, and none is less deep than the first. */
struct ptd_call_block {
        const ptd_symbols *symbols;
        const ptd_brief_call *calls;
        uint32_t count, depth;
        uint64_t id, time_ns, position; /* the base */
};

static inline unsigned ptd_brief_duration_ns(const ptd_brief_call *call) {
        return call->until.time_ns - call->from.time_ns;
}

static inline unsigned ptd_brief_instructions(const ptd_brief_call *call) {
        return call->until.position - call->from.position;
}

/* Whether all of its calls are less deep. */
bool ptd_call_block_stays_above(const ptd_call_block *block, uint32_t depth);
/* Gives fn an ENTER for each call and, if asked, a LEAVE. Returns its first result that is not 0. */
int ptd_call_block_play(const ptd_call_block *block, bool leaves, ptd_call_fn fn, void *userdata);
