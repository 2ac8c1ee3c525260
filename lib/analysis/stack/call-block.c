#include "lib/analysis/stack/call-block.h"

bool ptd_call_block_stays_above(const ptd_call_block *block, uint32_t depth) {
        unsigned deepest = 0;

        if (block->depth + PTD_BLOCK_LIMIT_DEPTH <= depth)
                return true;
        for (size_t i = 0; i < block->count; i++)
                deepest = PTD_MAX(deepest, block->calls[i].depth);
        return block->depth + deepest < depth;
}

/* Every field is named, since zeroing the rest would take longer than all else here. */
static inline int play(const ptd_call_block *block, const ptd_brief_call *brief, ptd_call_event_kind kind,
                       ptd_call_fn fn, void *userdata) {
        const ptd_distance *at = kind == PTD_CALL_ENTER ? &brief->from : &brief->until;
        const ptd_call call = {
                .function = ptd_symbols_function(block->symbols, brief->function),
                .stub = brief->stub != 0 ? ptd_symbols_function(block->symbols, brief->stub) : NULL,
                .call_site = brief->call_site,
                .first_id = block->id + brief->from.position + brief->from.n_ticks,
                .last_id = block->id + brief->until.position + brief->until.n_ticks,
                .start_ns = block->time_ns + brief->from.time_ns,
                .end_ns = block->time_ns + brief->until.time_ns,
                .off_cpu_ns = 0,
                .instructions = ptd_brief_instructions(brief),
                .samples = 0,
                .depth = block->depth + brief->depth,
                .start = brief->tail_calls & PTD_BY_TAIL_CALL ? PTD_START_TAIL_CALL : PTD_START_CALL,
                .end = brief->tail_calls & PTD_ENDS_IN_TAIL_CALL ? PTD_END_TAIL_CALL : PTD_END_RETURN,
                .incomplete = false,
        };

        return fn(&(ptd_call_event){ .kind = kind,
                                     .depth = call.depth,
                                     .time_ns = block->time_ns + at->time_ns,
                                     .position = block->position + at->position,
                                     .call = &call },
                  userdata);
}

int ptd_call_block_play(const ptd_call_block *block, bool leaves, ptd_call_fn fn, void *userdata) {
        const ptd_brief_call *open[PTD_BLOCK_LIMIT_DEPTH], *end = block->calls + block->count;
        size_t n_open = 0;
        int r = 0;

        for (const ptd_brief_call *call = block->calls; r == 0 && call < end; call++) {
                r = play(block, call, PTD_CALL_ENTER, fn, userdata);
                if (leaves)
                        open[n_open++] = call;
                while (r == 0 && n_open > 0 && open[n_open - 1] + open[n_open - 1]->n_inside == call)
                        r = play(block, open[--n_open], PTD_CALL_LEAVE, fn, userdata);
        }
        return r;
}
