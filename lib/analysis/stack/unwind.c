/* Leaving a function for somewhere other than its caller: longjmp(), exceptions, coroutines, the end of a
 * signal handler, a caller from before the history, and a smashed stack. */
#include "lib/analysis/stack/follower.h"
#include "lib/symbols/call-site.h"
#include "lib/symbols/module.h"

/* How far below the top longjmp() may be, under the C library's nameless helpers. */
#define UNWINDER_DEPTH 4
/* Keeps a search that finds nothing from taking longer as the stack grows. */
#define SEARCH_DEPTH 1024

static bool is_unwinding(const ptd_stack *stack) {
        for (size_t i = stack->n_frames; i > 0 && stack->n_frames - i < UNWINDER_DEPTH; i--)
                if (stack->frames[i - 1].call.function->role == PTD_ROLE_UNWIND)
                        return true;
        return false;
}

/* Whether this frame, of all that run the function, is one that control can land in at this place. */
static bool expects(const ptd_places *places, const ptd_frame *frame, const ptd_place *place) {
        uint64_t call_site = frame[1].call.call_site, pad;
        ptd_location location;

        if (frame->setjmp_return == place->address)
                return true;
        ptd_symbols_locate(places->symbols, places->process, call_site, places->time_ns, &location);
        pad = location.module ? ptd_module_landing_pad(location.module, location.link_address).address : 0;
        return pad != 0 && pad - location.link_address == place->address - call_site;
}

/* The frame below the top that the place belongs to, or NULL. In a recursion there are several. */
static ptd_frame *find_landing(ptd_follower *follower, const ptd_place *place, bool unwinding) {
        ptd_stack *stack = &follower->stack;
        size_t lowest = unwinding || stack->n_frames < SEARCH_DEPTH ? 0 : stack->n_frames - SEARCH_DEPTH;
        ptd_frame *nearest = NULL;

        for (size_t i = stack->n_frames - 1; i > lowest; i--) {
                ptd_frame *frame = &stack->frames[i - 1];

                if (frame->call.function != place->function && frame->origin != place->function)
                        continue;
                if (!unwinding || expects(follower->places, frame, place))
                        return frame;
                if (!nearest)
                        nearest = frame;
        }
        return nearest;
}

static void unwind_to(ptd_follower *follower, const ptd_frame *frame, const ptd_place *place) {
        ptd_stack_cut(&follower->stack, frame - follower->stack.frames + 1, PTD_END_UNWOUND);
        if (frame->call.function != place->function)
                ptd_follower_replace_top(follower, place, PTD_END_UNWOUND);
}

static void land(ptd_follower *follower, const ptd_place *place, bool unwinding) {
        ptd_stack *stack = &follower->stack;
        bool comes_home = ptd_stack_top(stack)->origin == place->function;
        ptd_frame *frame = comes_home ? NULL : find_landing(follower, place, unwinding);

        if (frame) {
                unwind_to(follower, frame, place);
        } else if (unwinding && !comes_home) {
                ptd_stack_cut(stack, 0, PTD_END_UNWOUND);
                ptd_follower_reveal(follower, place);
        } else {
                ptd_follower_replace_top(follower, place, PTD_END_TAIL_CALL);
        }
}

void ptd_follower_land(ptd_follower *follower, const ptd_place *place) {
        land(follower, place, is_unwinding(&follower->stack));
}

void ptd_follower_unwind(ptd_follower *follower, const ptd_place *place) {
        land(follower, place, true);
}

static bool is_inlined_raise(const ptd_places *places, uint64_t address) {
        ptd_location location;

        ptd_symbols_locate(places->symbols, places->process, address, places->time_ns, &location);
        return ptd_location_ends_raise(&location);
}

/* Whether the thread will come back to the stack that it leaves decides `park`. */
static void switch_stacks(ptd_follower *follower, const ptd_place *place, bool park) {
        ptd_coroutines *coroutines = &follower->coroutines;
        ptd_stack *stack = &follower->stack;
        uint64_t resumes_at = ptd_stack_top(stack)->return_address;
        PTD_AUTO(ptd_freep) ptd_frame *left = park ? calloc(stack->n_frames, sizeof(*left)) : NULL;
        size_t n_left = stack->n_frames - 1;

        if (left)
                memcpy(left, stack->frames, n_left * sizeof(*left));
        ptd_stack_end_stretch(stack, park ? PTD_END_SUSPENDED : PTD_END_UNWOUND);
        ptd_stack_begin_stretch(stack);

        if (ptd_coroutines_await(coroutines, place->address))
                ptd_coroutines_resume(coroutines, place->address, stack);
        else if (!place->entry)
                ptd_coroutines_give_up(coroutines);
        if (stack->n_frames == 0)
                ptd_follower_start_at(follower, place, place->entry ? PTD_START_CALL : PTD_START_RESUMED);

        /* Only now, so that a coroutine is not taken to resume itself. */
        if (left && resumes_at != 0)
                ptd_coroutines_park(coroutines, resumes_at, left, n_left);
        else if (park)
                ptd_coroutines_give_up(coroutines);
}

static void set_context(ptd_follower *follower, const ptd_place *place) {
        bool elsewhere = place->entry || ptd_coroutines_await(&follower->coroutines, place->address);
        ptd_frame *frame = elsewhere ? NULL : find_landing(follower, place, true);

        if (frame)
                unwind_to(follower, frame, place);
        else
                switch_stacks(follower, place, false);
}

/* Code that drops its return address returns for several frames at once. */
static bool return_past_frames(ptd_stack *stack, uint64_t target) {
        for (size_t i = stack->n_frames - 1; i > 1; i--)
                if (stack->frames[i - 1].return_address == target && !stack->frames[i - 1].handler) {
                        ptd_stack_cut(stack, i, PTD_END_UNWOUND);
                        ptd_stack_pop(stack, PTD_END_RETURN);
                        return true;
                }
        return false;
}

void ptd_follower_return_elsewhere(ptd_follower *follower, uint64_t address, const ptd_place *place) {
        ptd_stack *stack = &follower->stack;
        ptd_frame *top = ptd_stack_top(stack);
        ptd_function_role role = top->call.function->role;
        ptd_stray_return stray = { address, place->address, top->handler ? 0 : top->return_address,
                                   stack->now };

        if (ptd_unread_called_top(stack) && !top->handler) {
                ptd_unread_return(follower, place);
        } else if (!place->mapped) {
                /* A fault or a gap follows. The stack stays, to show who returned. */
                follower->stray = stray;
        } else if (role == PTD_ROLE_SET_CONTEXT) {
                set_context(follower, place);
        } else if (role == PTD_ROLE_SWAP_CONTEXT ||
                   ptd_coroutines_await(&follower->coroutines, place->address)) {
                switch_stacks(follower, place, true);
        } else if (role == PTD_ROLE_UNWIND) {
                ptd_follower_land(follower, place);
        } else if (ptd_follower_switch_by_return(follower, place)) {
                return;
        } else if (is_inlined_raise(follower->places, address)) {
                if (place->function != top->call.function)
                        ptd_follower_unwind(follower, place);
        } else if (top->handler) {
                top->sigreturn = true;
                ptd_follower_replace_top(follower, place, PTD_END_RETURN);
        } else if (stack->n_frames == 1) {
                ptd_stack_pop(stack, PTD_END_RETURN);
                ptd_follower_reveal(follower, place);
        } else if (!return_past_frames(stack, place->address)) {
                /* A hand-written coroutine switch looks the same as a smashed stack. So may what happened in
                 * a gap that this call outlasted. */
                if (stack->n_frames > stack->n_incomplete)
                        follower->stray = stray;
                switch_stacks(follower, place, true);
        }
}
