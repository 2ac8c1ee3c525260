/* Code that the bundle lacks, as a JIT's. It has one frame, which stands for all that it ran and for the
 * callees that the trace does not show. While that frame is on the stack, so are its callers. */
#include "lib/analysis/stack/follower.h"
#include "lib/symbols/call-site.h"

/* Keeps a search that finds nothing from taking longer as the stack grows. */
#define SEARCH_DEPTH 256

void ptd_unread_enter(ptd_follower *follower, const ptd_place *place) {
        ptd_stack *stack = &follower->stack;
        ptd_frame *top = ptd_stack_top(stack);

        if (!top->unread && !ptd_frame_holds(top, place->address) && ptd_unread_called_top(stack)) {
                ptd_stack_pop(stack, PTD_END_RETURN);
                top--;
        }
        /* Which function of the unread code called which is unknown, so each takes the last one's place. */
        if (top->call.function != place->function || top->hidden) {
                ptd_stack_leave(stack, top->unread ? PTD_END_GAP : PTD_END_TAIL_CALL);
                ptd_frame_move(top, place);
                ptd_stack_enter(stack, top->unread ? PTD_START_EARLIER : PTD_START_TAIL_CALL);
        }
        top->unread = true;
}

/* A JIT's exceptions may leave for an outer frame of its own, and longjmp() for any. */
static bool unwind_past_top(ptd_stack *stack, uint64_t address) {
        for (size_t i = stack->n_frames - 1; i > 0 && stack->n_frames - i < SEARCH_DEPTH; i--) {
                const ptd_frame *frame = &stack->frames[i - 1];
                bool returns = frame->unread && frame->return_address == address && i > 1;

                if (!returns && frame->setjmp_return != address)
                        continue;
                ptd_stack_cut(stack, i, PTD_END_UNWOUND);
                if (returns)
                        ptd_stack_pop(stack, PTD_END_RETURN);
                return true;
        }
        return false;
}

/* Unread code is mostly called through a pointer. Had a callee of its own made such a call, that would have
 * been in the trace. */
static bool follows_indirect_call(const ptd_places *places, uint64_t address) {
        ptd_call_site site;

        return ptd_call_site_find(places->symbols, places->process, address, places->time_ns, &site) &&
               site.target == 0;
}

void ptd_unread_resume(ptd_follower *follower, const ptd_place *place) {
        ptd_stack *stack = &follower->stack;
        ptd_frame *top = ptd_stack_top(stack);

        if (stack->n_frames > 1 && place->address == top->return_address) {
                ptd_stack_pop(stack, PTD_END_RETURN);
        } else if (place->function == top->call.function && !place->entry) {
                /* Only a part of the function was missing. */
                top->unread = false;
                ptd_frame_move(top, place);
        } else if (stack->n_frames == 1 && !place->entry &&
                   follows_indirect_call(follower->places, place->address)) {
                ptd_stack_pop(stack, PTD_END_RETURN);
                ptd_follower_reveal(follower, place);
        } else if (!unwind_past_top(stack, place->address) && ptd_follower_check_depth(follower)) {
                /* A direct call writes no packet, so its callee is first seen at its first return or jump.
                 */
                ptd_stack_push(stack);
                ptd_follower_run_in_top(follower, place, place->entry ? PTD_START_CALL : PTD_START_EARLIER);
        }
}

void ptd_unread_return(ptd_follower *follower, const ptd_place *place) {
        ptd_stack_pop(&follower->stack, PTD_END_RETURN);
        if (place->readable)
                ptd_unread_resume(follower, place);
}
