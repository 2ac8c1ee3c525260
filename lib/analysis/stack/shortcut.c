#include "lib/analysis/stack/shortcut.h"

#include "lib/analysis/stack/paired-block.h"
#include "lib/decode/flow/returns.h"
#include "lib/decode/timeline/paired.h"
#include "lib/symbols/jit-names.h"

_Static_assert(PTD_RETURN_STACK_DEPTH <= PTD_BLOCK_LIMIT_DEPTH, "paired calls fit in a block");

/* For fewer calls to a tick, setting clocks takes longer than it saves. */
#define TICKS_PER_CALL 4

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

typedef struct player {
        ptd_follower *follower;
        const ptd_paired_calls *calls;
        ptd_steady_clocks clocks; /* may have no items */
        uint64_t base_ns;         /* theirs */
        uint64_t position_base;   /* the stack's position less the segment's */
        bool makes_blocks;
} player;

static uint64_t time_at(const player *p, ptd_run_moment moment) {
        ptd_slope slope;

        if (p->clocks.items)
                return p->base_ns + ptd_steady_clocks_ns(p->clocks, moment);
        slope = ptd_layout_slope(p->calls->layout, moment.n_ticks);
        return ptd_slope_time_ns(&slope, moment.position - 1);
}

static void advance(const player *p, ptd_run_moment moment) {
        ptd_stack *stack = &p->follower->stack;

        stack->now.id = ptd_paired_id(p->calls, moment);
        stack->now.position = p->position_base + moment.position;
        ptd_stack_advance(stack, time_at(p, moment));
}

static bool is_near(const player *p, ptd_run_moment base, ptd_run_moment moment) {
        return ptd_paired_id(p->calls, moment) - ptd_paired_id(p->calls, base) <= UINT16_MAX &&
               time_at(p, moment) - time_at(p, base) <= UINT16_MAX;
}

/* The position by which a call must have ended to fit in a block that begins with this one. */
static uint32_t block_limit(const player *p, const ptd_paired_call *first) {
        const ptd_paired_call *whole = p->calls->whole;
        size_t count = ptd_paired_call_skip(whole) - first;

        if (count <= PTD_BLOCK_LIMIT_CALLS && is_near(p, first->from, whole->until))
                return whole->until.position;
        count = PTD_BISECT(i, 1, PTD_MIN(count, PTD_BLOCK_LIMIT_CALLS),
                           is_near(p, first->from, first[i].from));
        return first[count - 1].from.position;
}

/* Of as many as fit, which may be none. */
static const ptd_paired_call *report_block(const player *p, const ptd_paired_call *first,
                                           const ptd_paired_call *end) {
        ptd_stack *stack = &p->follower->stack;
        uint32_t limit = block_limit(p, first);
        const ptd_paired_call *next = first;
        ptd_paired_block block = {
                .brief = {
                        .symbols = p->follower->places->symbols,
                        .depth = stack->depth - first->depth,
                        .id = ptd_paired_id(p->calls, first->from),
                        .time_ns = time_at(p, first->from),
                        .position = p->position_base + first->from.position,
                },
                .calls = first,
                .clocks = p->clocks,
        };

        /* A time off the CPU may have ended later than these seem to begin. */
        if (block.brief.time_ns < stack->now.time_ns)
                return first;
        while (next < end && next->until.position <= limit)
                next = ptd_paired_call_skip(next);
        block.brief.count = next - first;
        if (next > first)
                ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_BLOCK, .block = &block });
        return next;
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
        if (ptd_paired_call_is_open(call))
                move_top(p->follower, call->call_site);
        frame = ptd_stack_push(stack);
        frame->call.function = ptd_symbols_function(p->follower->places->symbols, call->function);
        frame->call.stub = function_or_none(p, call->stub);
        frame->call.call_site = call->call_site;
        frame->call.start = call->by_tail_call ? PTD_START_TAIL_CALL : PTD_START_CALL;
        frame->origin = ptd_paired_call_is_open(call) ? function_or_none(p, call->open.origin) : NULL;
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
                const ptd_paired_call *next = call;

                if (!ptd_paired_call_is_open(call) && stack->muted)
                        next = ptd_paired_call_skip(call);
                else if (!ptd_paired_call_is_open(call) && p->makes_blocks && p->clocks.items)
                        next = report_block(p, call, end);
                if (next == call) {
                        next = ptd_paired_call_skip(call);
                        enter(p, call);
                        play(p, call + 1, next);
                        if (ptd_paired_call_is_open(call) || stack->result != 0)
                                return;
                        advance(p, call->until);
                        ptd_stack_pop(stack, call->ends_in_tail_call ? PTD_END_TAIL_CALL : PTD_END_RETURN);
                }
                call = next;
        }
}

static int set_clocks(ptd_shortcut *shortcut, player *p) {
        uint32_t count = p->calls->whole->until.n_ticks - p->clocks.first_tick + 1;

        if (count > TICKS_PER_CALL * (p->calls->whole->inside_bytes / sizeof(ptd_paired_call)))
                return 0;
        while (shortcut->n_clocks < count)
                if (!PTD_APPEND(shortcut->clocks, shortcut->n_clocks))
                        return -ENOMEM;
        for (uint32_t i = 0; i < count; i++) {
                ptd_slope slope = ptd_layout_slope(p->calls->layout, p->clocks.first_tick + i);

                if (i == 0)
                        p->base_ns = ptd_slope_time_ns(&slope, p->calls->whole->from.position);
                /* Whatever wraps here cancels out. */
                shortcut->clocks[i] =
                        (ptd_steady_clock){ slope.rate, ((slope.from_ns - p->base_ns) << 32) -
                                                                slope.rate * (slope.position + 1) };
        }
        p->clocks.items = shortcut->clocks;
        return 0;
}

int ptd_shortcut_take(ptd_shortcut *shortcut, const ptd_paired_calls *calls) {
        ptd_follower *follower = shortcut->follower;
        ptd_stack *stack = &follower->stack;
        const ptd_paired_call *whole = calls->whole, *first = whole + 1, *end = ptd_paired_call_skip(whole);
        player p = {
                .follower = follower,
                .calls = calls,
                .clocks.first_tick = whole->from.n_ticks,
                .position_base = stack->now.position + (whole->until.position - calls->delivered) -
                                 whole->until.position,
                .makes_blocks = shortcut->makes_blocks,
        };

        if (set_clocks(shortcut, &p) < 0)
                return stack->result = -ENOMEM;
        ptd_places_advance(follower->places, stack->now.time_ns);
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
