/* Runtimes that change stacks by themselves: Go's scheduler, and GCC's split stacks. */
#include "lib/analysis/stack/follower.h"

/* Go's runtime goes no deeper than this between saving a goroutine's place and going back to it. */
#define GO_SEARCH_DEPTH 16
#define RET_BYTES 1

/* All goroutines wait at a few addresses and move between threads, so a stack that was put aside here may
 * not be the one that comes back. Each shows its callers as it returns to them. */
static void begin_other_stack(ptd_follower *follower, const ptd_place *place, ptd_call_end end) {
        ptd_stack_end_stretch(&follower->stack, end);
        ptd_stack_begin_stretch(&follower->stack);
        ptd_follower_start_at(follower, place, place->entry ? PTD_START_CALL : PTD_START_RESUMED);
}

/* A prologue is "call __morestack; ret", and the body follows. __morestack() calls that body, or returns to
 * it. */
static bool is_split_body(const ptd_stack *stack, const ptd_place *place) {
        const ptd_frame *top = ptd_stack_top(stack);

        return top->call.function->role == PTD_ROLE_SPLIT_STACK && stack->n_frames > 1 &&
               place->address == top->return_address + RET_BYTES;
}

bool ptd_follower_switch_by_call(ptd_follower *follower, const ptd_place *place) {
        ptd_stack *stack = &follower->stack;

        if (place->function->role == PTD_ROLE_GO_SCHEDULER) {
                begin_other_stack(follower, place, PTD_END_SUSPENDED);
        } else if (is_split_body(stack, place)) {
                ptd_stack_pop(stack, PTD_END_RETURN);
                ptd_stack_top(stack)->split_return = place->address - RET_BYTES;
        } else {
                return false;
        }
        return true;
}

bool ptd_follower_switch_by_return(ptd_follower *follower, const ptd_place *place) {
        ptd_stack *stack = &follower->stack;
        uint64_t split_return = ptd_stack_top(stack)->split_return;

        if (is_split_body(stack, place)) {
                ptd_stack_pop(stack, PTD_END_RETURN);
                return true;
        }
        if (split_return == 0 || place->function->role != PTD_ROLE_SPLIT_STACK)
                return false;

        /* The body has ended, and __morestack() frees its part of the stack. */
        if (ptd_follower_check_depth(follower)) {
                ptd_stack_push(stack)->return_address = split_return;
                ptd_follower_run_in_top(follower, place, PTD_START_RESUMED);
        }
        return true;
}

/* Unless the scheduler has run, it is the goroutine that was left: its stack has grown, or it has recovered
 * from a panic. */
bool ptd_follower_switch_by_jump(ptd_follower *follower, const ptd_place *place) {
        ptd_stack *stack = &follower->stack;

        if (place->function == ptd_stack_top(stack)->call.function)
                return false;
        for (size_t i = stack->n_frames; i > 1 && stack->n_frames - i < GO_SEARCH_DEPTH; i--) {
                const ptd_frame *frame = &stack->frames[i - 1];

                if (frame->call.function->role != PTD_ROLE_GO_SUSPEND)
                        continue;
                if (frame->return_address == place->address) {
                        ptd_stack_cut(stack, i, PTD_END_UNWOUND);
                        ptd_stack_pop(stack, PTD_END_RETURN);
                } else {
                        ptd_follower_unwind(follower, place);
                }
                return true;
        }
        begin_other_stack(follower, place, PTD_END_UNWOUND);
        return true;
}
