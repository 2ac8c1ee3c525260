#include "lib/analysis/stack/shortcut.h"

#include "lib/analysis/stack/call-block.h"
#include "lib/decode/flow/returns.h"
#include "lib/decode/timeline/paired.h"
#include "lib/symbols/jit-names.h"

_Static_assert(PTD_RETURN_STACK_DEPTH <= PTD_BLOCK_LIMIT_DEPTH, "paired calls fit in a block");

void ptd_shortcut_clear(ptd_shortcut *shortcut) {
        free(PTD_STEAL(shortcut->clocks));
}

ptd_code_owner ptd_shortcut_find_owner(ptd_code_view *view, uint64_t address, void *symbols) {
        const ptd_code_range *range = ptd_code_view_find(view, address);
        const ptd_function *function;
        ptd_location location;

        ptd_symbols_locate(symbols, view->process, address, view->from_ns, &location);
        function = location.function;
        if (!location.file || location.file != range->file || location.file_offset != address - range->bias)
                return (ptd_code_owner){ .start = address,
                                         .end = address + 1,
                                         .function = PTD_UNUSUAL_CODE };
        if (function->role > PTD_ROLE_STUB || function->id == 0 || function->id > PTD_UNUSUAL_CODE ||
            ptd_streq(function->module, PTD_JIT_MODULE))
                return (ptd_code_owner){ .start = location.start,
                                         .end = location.end,
                                         .function = PTD_UNUSUAL_CODE };
        return (ptd_code_owner){ location.start, location.end, function->id, location.entry,
                                 function->role == PTD_ROLE_STUB };
}

/* A slope in the form that takes the fewest instructions. */
typedef struct ptd_steady_clock {
        uint64_t rate, offset;
} steady_clock;

typedef struct player {
        ptd_follower *follower;
        const ptd_paired_calls *calls;
        const steady_clock *clocks; /* from first_tick on */
        uint32_t first_tick;
        uint64_t base_ns;
        uint64_t position_base; /* the stack's position less the segment's */
        ptd_brief_call *brief;  /* NULL if no blocks are made */
} player;

static inline uint32_t ns_since_base(const steady_clock *clocks, uint32_t first_tick,
                                     ptd_run_moment moment) {
        const steady_clock *clock = clocks + ((size_t) moment.n_ticks - first_tick);

        return (clock->rate * moment.position + clock->offset) >> 32;
}

static uint64_t time_at(const player *p, ptd_run_moment moment) {
        return p->base_ns + ns_since_base(p->clocks, p->first_tick, moment);
}

static void advance(const player *p, ptd_run_moment moment) {
        ptd_stack *stack = &p->follower->stack;

        stack->now.id = ptd_paired_id(p->calls, moment);
        stack->now.position = p->position_base + moment.position;
        ptd_stack_advance(stack, time_at(p, moment));
}

/* Returns the first call that does not fit. That is none of the callees of one that does. */
static PTD_NOINLINE const ptd_paired_call *abridge(const player *p, const ptd_paired_call *call,
                                                   const ptd_paired_call *end) {
        const steady_clock *clocks = p->clocks;
        const ptd_run_moment base = call->from;
        const uint32_t first_tick = p->first_tick, base_ns = ns_since_base(clocks, first_tick, base);

        end = PTD_MIN(end, call + PTD_BLOCK_LIMIT_CALLS);
        for (ptd_brief_call *brief = p->brief; call < end; call++, brief++) {
                const ptd_run_moment from = call->from, until = call->until;
                uint32_t position = until.position - base.position, n_ticks = until.n_ticks - base.n_ticks,
                         ns;

                if (PTD_UNLIKELY(call->end == PTD_PAIRED_OPEN || ptd_paired_call_skip(call) > end))
                        break;
                ns = ns_since_base(clocks, first_tick, until) - base_ns;
                if (PTD_UNLIKELY(((position + n_ticks) | ns) > UINT16_MAX))
                        break;
                brief->until = (ptd_distance){ position + n_ticks, ns, position };
                position = from.position - base.position;
                brief->from = (ptd_distance){ position + from.n_ticks - base.n_ticks,
                                              ns_since_base(clocks, first_tick, from) - base_ns, position };
                brief->call_site = call->call_site;
                brief->function = call->function;
                brief->stub = call->stub;
                brief->depth = call->depth;
                brief->start = call->by_tail_call ? PTD_START_TAIL_CALL : PTD_START_CALL;
                brief->end = call->end == PTD_PAIRED_TAIL_CALL ? PTD_END_TAIL_CALL : PTD_END_RETURN;
                brief->n_inside = call->inside_bytes / sizeof(*call);
        }
        return call;
}

/* Of as many as fit, which may be none. */
static const ptd_paired_call *report_block(const player *p, const ptd_paired_call *first,
                                           const ptd_paired_call *end) {
        ptd_stack *stack = &p->follower->stack;
        ptd_call_block block = {
                .symbols = p->follower->places->symbols,
                .calls = p->brief,
                .depth = stack->depth - first->depth,
                .id = ptd_paired_id(p->calls, first->from),
                .time_ns = time_at(p, first->from),
                .position = p->position_base + first->from.position,
        };

        /* A time off the CPU may have ended later than these seem to begin. */
        if (!p->brief || block.time_ns < stack->now.time_ns)
                return first;
        block.count = abridge(p, first, end) - first;
        if (block.count > 0)
                ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_BLOCK, .block = &block });
        return first + block.count;
}

/* Tells the top frame which part of its function it is in. */
static void move_top(ptd_follower *follower, uint64_t address) {
        ptd_frame *top = ptd_stack_top(&follower->stack);
        const ptd_place *place;

        if (ptd_frame_holds(top, address))
                return;
        place = ptd_places_find(follower->places, address);
        if (place->function == top->call.function)
                ptd_frame_move(top, place);
}

static const ptd_function *function_or_none(const player *p, uint32_t id) {
        return id != 0 ? ptd_symbols_function(p->follower->places->symbols, id) : NULL;
}

static void enter(const player *p, const ptd_paired_call *call) {
        ptd_stack *stack = &p->follower->stack;
        ptd_frame *frame;

        advance(p, call->from);
        if (call->end == PTD_PAIRED_OPEN)
                move_top(p->follower, call->call_site);
        frame = ptd_stack_push(stack);
        frame->call.function = ptd_symbols_function(p->follower->places->symbols, call->function);
        frame->call.stub = function_or_none(p, call->stub);
        frame->call.call_site = call->call_site;
        frame->call.start = call->by_tail_call ? PTD_START_TAIL_CALL : PTD_START_CALL;
        frame->origin = call->end == PTD_PAIRED_OPEN ? function_or_none(p, call->origin) : NULL;
        frame->return_address = call->call_site + call->call_length;
        frame->code_start = frame->code_end = 0;

        if (frame->call.function->role != PTD_ROLE_STUB || p->follower->keep_stubs)
                ptd_stack_enter(stack, frame->call.start);
        else if (!frame->call.stub)
                frame->call.stub = frame->call.function;
}

/* A call that fits in no block becomes a frame. */
static void play(const player *p, const ptd_paired_call *call, const ptd_paired_call *end) {
        ptd_stack *stack = &p->follower->stack;

        while (call < end && stack->result == 0) {
                const ptd_paired_call *next = call->end == PTD_PAIRED_OPEN ? call
                                              : stack->muted               ? ptd_paired_call_skip(call)
                                                                           : report_block(p, call, end);

                if (next == call) {
                        next = ptd_paired_call_skip(call);
                        enter(p, call);
                        play(p, call + 1, next);
                        if (call->end == PTD_PAIRED_OPEN || stack->result != 0)
                                return;
                        advance(p, call->until);
                        ptd_stack_pop(stack, call->end == PTD_PAIRED_TAIL_CALL ? PTD_END_TAIL_CALL
                                                                               : PTD_END_RETURN);
                }
                call = next;
        }
}

static int set_clocks(ptd_shortcut *shortcut, player *p) {
        uint32_t count = p->calls->whole->until.n_ticks - p->first_tick + 1;

        while (shortcut->n_clocks < count)
                if (!PTD_APPEND(shortcut->clocks, shortcut->n_clocks))
                        return -ENOMEM;
        for (uint32_t i = 0; i < count; i++) {
                ptd_slope slope = ptd_layout_slope(p->calls->layout, p->first_tick + i);

                if (i == 0)
                        p->base_ns = ptd_slope_time_ns(&slope, p->calls->whole->from.position);
                /* Whatever wraps here cancels out. */
                shortcut->clocks[i] =
                        (steady_clock){ slope.rate, ((slope.from_ns - p->base_ns) << 32) -
                                                            slope.rate * (slope.position + 1) };
        }
        p->clocks = shortcut->clocks;
        return 0;
}

int ptd_shortcut_take(ptd_shortcut *shortcut, const ptd_paired_calls *calls) {
        ptd_follower *follower = shortcut->follower;
        ptd_stack *stack = &follower->stack;
        const ptd_paired_call *whole = calls->whole, *first = whole + 1, *end = ptd_paired_call_skip(whole);
        ptd_brief_call brief[PTD_BLOCK_LIMIT_CALLS];
        player p = {
                .follower = follower,
                .calls = calls,
                .first_tick = whole->from.n_ticks,
                .position_base = stack->now.position + (whole->until.position - calls->delivered) -
                                 whole->until.position,
                .brief = shortcut->makes_blocks ? brief : NULL,
        };

        if (set_clocks(shortcut, &p) < 0)
                return stack->result = -ENOMEM;
        ptd_places_advance(follower->places, p.base_ns);
        if (first < end &&
            (stack->n_frames == 0 || !ptd_frame_holds(ptd_stack_top(stack), first->call_site))) {
                stack->now.id = ptd_paired_id(calls, first->from);
                ptd_stack_advance(stack, time_at(&p, first->from));
                ptd_follower_arrive(follower, first->call_site);
        }

        play(&p, first, end);
        advance(&p, whole->until);
        if (stack->n_frames > 0)
                move_top(follower, calls->next_address);
        return stack->result;
}
