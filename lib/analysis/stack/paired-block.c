#include "lib/analysis/stack/paired-block.h"

#include <stddef.h>

#define LIES_ALIKE(field) (offsetof(ptd_brief_call, field) == offsetof(ptd_paired_call, field))

_Static_assert(LIES_ALIKE(call_site) && LIES_ALIKE(function) && LIES_ALIKE(stub) && LIES_ALIKE(from),
               "all before the last is copied at once");

static PTD_ALWAYS_INLINE ptd_distance distance_to(ptd_run_moment moment, ptd_run_moment base,
                                                  ptd_steady_clocks clocks, uint32_t base_ns) {
        return (ptd_distance){ moment.position - base.position,
                               ptd_steady_clocks_ns(clocks, moment) - base_ns,
                               moment.n_ticks - base.n_ticks };
}

void ptd_paired_block_abridge(const ptd_paired_block *block, ptd_brief_call *ret) {
        const ptd_paired_call *call = block->calls, *end = call + block->brief.count;
        const ptd_run_moment base = call->from;
        const ptd_steady_clocks clocks = { block->clocks.items + (base.n_ticks - block->clocks.first_tick),
                                           base.n_ticks };
        const uint32_t base_ns = ptd_steady_clocks_ns(clocks, base);

        for (; call < end; call++, ret++) {
                memcpy(ret, call, offsetof(ptd_brief_call, from));
                ret->from = distance_to(call->from, base, clocks, base_ns);
                ret->until = distance_to(call->until, base, clocks, base_ns);
                ret->depth = call->depth;
                ret->tail_calls = PTD_BY_TAIL_CALL * call->by_tail_call +
                                  PTD_ENDS_IN_TAIL_CALL * call->ends_in_tail_call;
                ret->n_inside = call->inside_bytes / sizeof(*call);
        }
}
