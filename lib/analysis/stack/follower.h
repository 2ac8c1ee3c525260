/* Rebuilds a call stack from a thread's items. docs/internals/stacks.md has the rules. */
#pragma once

#include "lib/analysis/stack/coroutines.h"
#include "lib/symbols/places.h"

/* A return that led neither to its caller nor anywhere else that the history explains. */
typedef struct ptd_stray_return {
        uint64_t address, target, expected;
        ptd_moment at;
} ptd_stray_return;

typedef struct ptd_follower {
        ptd_stack stack;
        ptd_places *places;
        bool keep_stubs; /* PLT entries and the like are calls of their own */

        ptd_coroutines coroutines;
        bool stopped; /* the thread is in the kernel */
        bool in_syscall;
        uint64_t next_address;  /* where it is due to go on then */
        const char *in_gap;     /* the cause of a gap that the stack outlasts, until it ends */
        ptd_stray_return stray; /* the last one; set before the stretch ends because of it */
} ptd_follower;

void ptd_follower_clear(ptd_follower *follower);

/* Fits ptd_thread_scan() at any level. Returns the stack's result. */
int ptd_follower_feed(const ptd_item *items, size_t count, void *userdata);

/* For the follower's other files. The stack is not empty, and the place is no pointer into the cache. */

static inline bool ptd_frame_holds(const ptd_frame *frame, uint64_t address) {
        return address - frame->code_start < frame->code_end - frame->code_start;
}

static inline void ptd_frame_move(ptd_frame *frame, const ptd_place *place) {
        frame->call.function = place->function;
        frame->code_start = place->start;
        frame->code_end = place->end;
}

/* Makes the top frame the one that runs this address. Here the stack may be empty. */
void ptd_follower_arrive(ptd_follower *follower, uint64_t address);
/* Returns false, with an empty stack, if there is no room for another frame. */
bool ptd_follower_check_depth(ptd_follower *follower);
/* Lets the top frame, which is hidden, run a function. */
void ptd_follower_run_in_top(ptd_follower *follower, const ptd_place *place, ptd_call_start start);
void ptd_follower_replace_top(ptd_follower *follower, const ptd_place *place, ptd_call_end end);
void ptd_follower_reveal(ptd_follower *follower, const ptd_place *place);
/* For an empty stack. */
void ptd_follower_start_at(ptd_follower *follower, const ptd_place *place, ptd_call_start start);
/* A jump into the middle of another function. */
void ptd_follower_land(ptd_follower *follower, const ptd_place *place);
/* The same where the frames above its own are known to be unwound. */
void ptd_follower_unwind(ptd_follower *follower, const ptd_place *place);
/* A transfer by which a runtime changes stacks. False if the functions' roles make it an ordinary one. */
bool ptd_follower_switch_by_call(ptd_follower *follower, const ptd_place *place);
bool ptd_follower_switch_by_jump(ptd_follower *follower, const ptd_place *place);
bool ptd_follower_switch_by_return(ptd_follower *follower, const ptd_place *place);
/* A return that does not simply lead to the caller. */
void ptd_follower_return_elsewhere(ptd_follower *follower, uint64_t address, const ptd_place *place);

/* The thread is at a place that cannot be read. The stack is not empty, and no place points into the cache.
 */
void ptd_unread_enter(ptd_follower *follower, const ptd_place *place);
/* The trace goes on at a place, and the top frame is an unread one. */
void ptd_unread_resume(ptd_follower *follower, const ptd_place *place);
/* A return from a function that unread code called. */
void ptd_unread_return(ptd_follower *follower, const ptd_place *place);

/* Whether the top frame is such a function's, so that its return address is unknown. */
static inline bool ptd_unread_called_top(const ptd_stack *stack) {
        return stack->n_frames > 1 && ptd_stack_top(stack)[-1].unread &&
               ptd_stack_top(stack)->return_address == 0;
}
