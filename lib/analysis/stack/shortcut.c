/* Each rule here is a plain case of one in follower.c, and must give the same. */
#include "lib/analysis/stack/shortcut.h"

#include "lib/analysis/stack/call-block.h"
#include "lib/decode/timeline/route.h"

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* What is needed of a ptd_frame. The first stands for the stack's top. */
typedef struct light_frame {
        uint64_t return_address;
        ptd_brief_call *call;            /* NULL while it is hidden */
        uint32_t function, origin, stub; /* ids, or 0 */
        uint8_t call_length;
        uint8_t start; /* ptd_call_start */
} light_frame;

typedef struct shortcut {
        ptd_follower *follower;
        ptd_leaps *leaps;
        ptd_run_clock clock;
        ptd_moment base;
        uint32_t base_position; /* in the segment */
        uint64_t limit_ns;
        bool hides_stubs;
        ptd_distance now; /* of the last leap */

        light_frame frames[PTD_BLOCK_LIMIT_DEPTH + 1];
        ptd_brief_call calls[PTD_BLOCK_LIMIT_CALLS];
} shortcut;

/* What the loop keeps in registers. */
typedef struct foothold {
        const ptd_path_step *step;
        light_frame *top;
        ptd_brief_call *next_call;
} foothold;

static ALWAYS_INLINE ptd_site *listed_site(shortcut *s, ptd_site *sites, const ptd_path_step *step) {
        ptd_site *site = &sites[step->node];

        if (PTD_UNLIKELY(site->first_leap == PTD_LEAPS_UNKNOWN))
                ptd_leaps_list(s->leaps, step->node, step->bias);
        return site;
}

/* For the instruction before a position. False if that is too far, or the stack must see time pass. */
static ALWAYS_INLINE bool find_distance(shortcut *s, uint32_t position, ptd_distance *ret) {
        uint32_t count = position - s->base_position;
        uint64_t id, time_ns;

        if (PTD_UNLIKELY(s->clock.tick_position < position))
                ptd_run_clock_pass(&s->clock, position - 1);
        id = s->clock.id_base + position - 1 - s->base.id;
        time_ns = ptd_slope_time_ns(&s->clock.slope, position - 1) - s->base.time_ns;
        *ret = (ptd_distance){ id, time_ns, count };
        return PTD_LIKELY((id | count) <= UINT16_MAX && time_ns <= s->limit_ns);
}

static ALWAYS_INLINE bool can_enter(const shortcut *s, const foothold *at, ptd_landing to) {
        return PTD_LIKELY(to.function != PTD_UNUSUAL_CODE &&
                          at->next_call < s->calls + PTD_BLOCK_LIMIT_CALLS);
}

static ALWAYS_INLINE void enter(const shortcut *s, foothold *at, light_frame frame, ptd_landing to,
                                ptd_distance now) {
        frame.function = to.function;
        frame.call = NULL;
        if (to.stub && s->hides_stubs) {
                frame.stub = frame.stub ?: to.function;
        } else {
                frame.call = at->next_call++;
                frame.call->call_site = frame.return_address - frame.call_length;
                frame.call->function = to.function;
                frame.call->stub = frame.stub;
                frame.call->from = now;
                frame.call->depth = at->top - s->frames - 1;
                frame.call->start = frame.start;
                frame.call->end = PTD_END_RETURN;
        }
        *at->top = frame;
}

static ALWAYS_INLINE void leave(const foothold *at, ptd_distance now) {
        at->top->call->until = now;
        at->top->call->n_inside = at->next_call - at->top->call - 1;
}

static ALWAYS_INLINE bool call(const shortcut *s, foothold *at, ptd_landing to, uint64_t after,
                               unsigned length, ptd_distance now) {
        if (!can_enter(s, at, to) || PTD_UNLIKELY(at->top == s->frames + PTD_BLOCK_LIMIT_DEPTH))
                return false;
        at->top++;
        enter(s, at,
              (light_frame){ .return_address = after, .call_length = length, .start = PTD_START_CALL }, to,
              now);
        return true;
}

static ALWAYS_INLINE bool return_to(foothold *at, uint64_t target, ptd_distance now) {
        if (PTD_UNLIKELY(at->top->return_address != target))
                return false;
        if (PTD_LIKELY(at->top->call))
                leave(at, now);
        at->top--;
        return true;
}

static ALWAYS_INLINE bool jump(const shortcut *s, foothold *at, ptd_landing to, ptd_leap_kind kind,
                               ptd_distance now) {
        light_frame frame;

        if (to.function == at->top->function)
                return true;
        frame = *at->top;
        if (!can_enter(s, at, to) || PTD_UNLIKELY(at->top == s->frames))
                return false;
        if (PTD_UNLIKELY(!to.entry) &&
            ((kind == PTD_LEAP_INDIRECT_JUMP && !to.stub) || to.function == frame.origin))
                return false;

        if (frame.call) {
                leave(at, now);
                frame.call->end = PTD_END_TAIL_CALL;
                frame.start = PTD_START_TAIL_CALL;
                frame.origin = frame.function;
                frame.stub = 0;
        }
        enter(s, at, frame, to, now);
        return true;
}

static ALWAYS_INLINE bool take_leap(shortcut *s, foothold *at, const ptd_leap *leap, const ptd_site *site,
                                    const ptd_site *next) {
        const ptd_path_step *step = at->step;
        uint32_t position = step[-1].end + leap->count;
        ptd_landing to = leap->landing;
        ptd_distance now;
        bool taken;

        /* The steps that end a stretch take only a part of their node. */
        if (PTD_UNLIKELY(leap->function != at->top->function || position > step->end) ||
            !find_distance(s, position, &now))
                return false;

        if (leap->kind == PTD_LEAP_RETURN) {
                taken = return_to(at, step[1].bias + next->offset, now);
        } else {
                uint64_t after = step->bias + site->offset + leap->end;

                if (to.function == 0) {
                        if (step[1].bias + next->offset == after &&
                            (leap->must_be_taken || leap->kind == PTD_LEAP_CALL))
                                return leap->must_be_taken;
                        if (PTD_UNLIKELY(next->landing.function == 0))
                                ptd_leaps_find_landing(s->leaps, step[1].node, step[1].bias);
                        to = next->landing;
                }
                taken = leap->kind == PTD_LEAP_CALL ? call(s, at, to, after, leap->length, now)
                                                    : jump(s, at, to, leap->kind, now);
        }
        if (PTD_LIKELY(taken))
                s->now = now;
        return taken;
}

static __attribute__((noinline)) foothold take_steps(shortcut *s, const ptd_path_step *first,
                                                     const ptd_path_step *end) {
        foothold at = { .step = first, .top = s->frames, .next_call = s->calls };
        ptd_site *sites = s->leaps->sites;

        while (at.step < end) {
                const ptd_site *site = listed_site(s, sites, at.step),
                               *next = listed_site(s, sites, at.step + 1);
                const ptd_leap *leap = s->leaps->items + site->first_leap;

                if (PTD_LIKELY(site->first_leap != PTD_LEAPS_NONE))
                        do {
                                if (!take_leap(s, &at, leap, site, next))
                                        return at;
                        } while (!(leap++)->is_last);
                at.step += 1 + (next->first_leap == PTD_LEAPS_NONE);
        }
        at.step = end;
        return at;
}

static void set_time(const shortcut *s, ptd_distance distance) {
        ptd_moment *now = &s->follower->stack.now;

        now->id = s->base.id + distance.id;
        now->time_ns = s->base.time_ns + distance.time_ns;
        now->position = s->base.position + distance.position;
}

static void report_block(const shortcut *s, const ptd_brief_call *first, const ptd_brief_call *end) {
        ptd_stack *stack = &s->follower->stack;
        ptd_call_block block;

        if (first == end)
                return;
        block = (ptd_call_block){
                .symbols = s->follower->places->symbols,
                .calls = first,
                .count = end - first,
                .depth = stack->depth - first->depth,
                .id = s->base.id,
                .time_ns = s->base.time_ns,
                .position = s->base.position,
        };
        ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_BLOCK, .block = &block });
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

static void push_frame(const shortcut *s, const light_frame *light) {
        const ptd_symbols *symbols = s->follower->places->symbols;
        ptd_stack *stack = &s->follower->stack;
        uint64_t call_site = light->return_address - light->call_length;
        ptd_frame *frame;

        move_top(s->follower, call_site);
        frame = ptd_stack_push(stack);
        frame->call.function = ptd_symbols_function(symbols, light->function);
        frame->call.stub = light->stub != 0 ? ptd_symbols_function(symbols, light->stub) : NULL;
        frame->call.call_site = call_site;
        frame->call.start = light->start;
        frame->origin = light->origin != 0 ? ptd_symbols_function(symbols, light->origin) : NULL;
        frame->return_address = light->return_address;
        frame->code_start = frame->code_end = 0;
        if (light->call) {
                set_time(s, light->call->from);
                ptd_stack_enter(stack, light->start);
        }
}

/* The calls that are still open become frames of the stack, and those between them blocks. */
static void hand_over(const shortcut *s, const foothold *at) {
        const ptd_brief_call *first = s->calls;

        for (const light_frame *light = s->frames + 1; light <= at->top; light++) {
                report_block(s, first, light->call ?: at->next_call);
                first = light->call ? light->call + 1 : at->next_call;
                push_frame(s, light);
        }
        report_block(s, first, at->next_call);

        set_time(s, s->now);
        move_top(s->follower, at->step->bias + s->leaps->filter->graph->blocks[at->step->node].offset);
}

int ptd_follower_take_route(ptd_follower *follower, ptd_leaps *leaps, ptd_route *route) {
        ptd_stack *stack = &follower->stack;
        uint64_t until_ns = PTD_MIN(stack->uneventful_until_ns, follower->places->valid_until_ns - 1);
        shortcut s;
        foothold at;

        if (stack->n_frames == 0 || stack->n_frames + PTD_BLOCK_LIMIT_DEPTH >= PTD_STACK_MAX_FRAMES ||
            follower->stopped || ptd_stack_top(stack)->hidden || until_ns < stack->now.time_ns)
                return stack->result;
        if (ptd_leaps_prepare(leaps, route->filter) < 0)
                return stack->result = -ENOMEM;

        /* Zeroing the arrays would take longer than most routes. */
        s.follower = follower;
        s.leaps = leaps;
        s.clock = route->clock;
        s.base = stack->now;
        s.base_position = route->delivered;
        s.limit_ns = PTD_MIN(until_ns - stack->now.time_ns, UINT16_MAX);
        s.hides_stubs = !follower->keep_stubs;
        s.now = (ptd_distance){ 0 };
        s.frames[0] = (light_frame){ .function = ptd_stack_top(stack)->call.function->id };

        at = take_steps(&s, route->step, route->end);
        route->step = at.step;
        route->clock = s.clock;
        route->delivered += s.now.position;
        if (s.now.position != 0)
                hand_over(&s, &at);
        return stack->result;
}
