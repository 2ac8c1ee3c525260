/* The ordinary ways in and out of functions. unwind.c, switching.c and unread.c have the others. */
#include "lib/analysis/stack/follower.h"

#include "lib/symbols/call-site.h"

void ptd_follower_clear(ptd_follower *follower) {
        ptd_coroutines_clear(&follower->coroutines);
        ptd_stack_clear(&follower->stack);
}

static bool is_stub(const ptd_function *function) {
        return function->role == PTD_ROLE_STUB || function->role == PTD_ROLE_BINDER ||
               function->role == PTD_ROLE_RETURN_THUNK;
}

/* Lets the top frame, which is hidden, run a function. It stays hidden while it only passes through. */
static inline void run_in_top(ptd_follower *follower, const ptd_place *place, ptd_call_start start,
                              bool passing) {
        ptd_stack *stack = &follower->stack;
        ptd_frame *top = ptd_stack_top(stack);

        ptd_frame_move(top, place);
        if (PTD_UNLIKELY(passing || place->retpoline || is_stub(place->function)) && !follower->keep_stubs) {
                top->call.start = start;
                if (!top->call.stub && place->function->role == PTD_ROLE_STUB && !place->retpoline)
                        top->call.stub = place->function;
                return;
        }
        /* An inlined retpoline calls into the middle of its own function. */
        if (place->retpoline && !place->entry)
                start = PTD_START_RESUMED;
        if (PTD_UNLIKELY(place->function->role == PTD_ROLE_SETJMP) && stack->n_frames > 1)
                top[-1].setjmp_return = top->return_address;
        ptd_stack_enter(stack, start);
}

void ptd_follower_run_in_top(ptd_follower *follower, const ptd_place *place, ptd_call_start start) {
        run_in_top(follower, place, start, false);
}

void ptd_follower_start_at(ptd_follower *follower, const ptd_place *place, ptd_call_start start) {
        ptd_frame_move(ptd_stack_push(&follower->stack), place);
        ptd_stack_enter(&follower->stack, start);
}

void ptd_follower_reveal(ptd_follower *follower, const ptd_place *place) {
        ptd_frame_move(ptd_stack_push(&follower->stack), place);
        ptd_stack_reveal(&follower->stack);
}

void ptd_follower_replace_top(ptd_follower *follower, const ptd_place *place, ptd_call_end end) {
        ptd_frame *top = ptd_stack_top(&follower->stack);
        const ptd_function *left = top->call.function;
        ptd_call_start start = top->call.start;

        if (!top->hidden) {
                ptd_stack_leave(&follower->stack, end);
                /* Without symbols, a function's cold part looks like another function. */
                start = place->function == top->origin && !place->entry ? PTD_START_RESUMED
                                                                        : PTD_START_TAIL_CALL;
                top->origin = left;
                top->call.stub = NULL;
        }
        /* Whatever the binder jumps to is the dynamic linker's resolver, which goes on to the callee. */
        run_in_top(follower, place, start, top->sigreturn || left->role == PTD_ROLE_BINDER);
}

static void jump(ptd_follower *follower, uint64_t target, bool direct) {
        ptd_frame *top = ptd_stack_top(&follower->stack);
        ptd_place place = *ptd_places_find(follower->places, target);

        /* A fault or a gap follows, and the function that jumped is what the reader wants to see. */
        if (!place.mapped)
                return;
        if (PTD_UNLIKELY(top->call.function->role == PTD_ROLE_GO_RESUME) &&
            ptd_follower_switch_by_jump(follower, &place))
                return;
        /* The gap that follows tells more. */
        if (PTD_UNLIKELY(!place.readable && ptd_unread_called_top(&follower->stack)))
                return;

        /* A return thunk is the function's own return, and no tail call. */
        if (place.function->role == PTD_ROLE_RETURN_THUNK && !top->hidden && !follower->keep_stubs)
                place.function = top->call.function;

        if (place.function == top->call.function && !top->hidden)
                ptd_frame_move(top, &place);
        else if (direct || place.entry || top->hidden || is_stub(place.function) ||
                 is_stub(top->call.function))
                ptd_follower_replace_top(follower, &place, PTD_END_TAIL_CALL);
        else
                ptd_follower_land(follower, &place);
}

static void break_off(ptd_follower *follower, const char *cause) {
        ptd_stack_end_stretch(&follower->stack, PTD_END_GAP);
        ptd_stack_emit(&follower->stack, &(ptd_step){ PTD_STEP_GAP, .cause = cause });
        ptd_coroutines_clear(&follower->coroutines);
        follower->in_gap = NULL;
}

bool ptd_follower_check_depth(ptd_follower *follower) {
        if (PTD_LIKELY(follower->stack.n_frames < PTD_STACK_MAX_FRAMES))
                return true;
        break_off(follower, "the call stack grew deeper than 262,144 frames");
        return false;
}

static PTD_ALWAYS_INLINE void call(ptd_follower *follower, const ptd_item *item) {
        ptd_stack *stack = &follower->stack;
        uint64_t next = item->address + item->length;
        ptd_frame *frame = ptd_stack_top(stack);
        const ptd_place *place;

        if (PTD_UNLIKELY(ptd_frame_holds(frame, item->target))) {
                /* It only fetches its own address. */
                if (item->target == next)
                        return;
                if (ptd_places_find(follower->places, item->address)->retpoline) {
                        frame->retpoline = true;
                        return;
                }
        }
        if (!ptd_follower_check_depth(follower))
                return;

        place = ptd_places_find(follower->places, item->target);
        if (PTD_UNLIKELY(place->function->role == PTD_ROLE_GO_SCHEDULER || !place->entry) &&
            ptd_follower_switch_by_call(follower, place))
                return;

        frame = ptd_stack_push(stack);
        frame->call.call_site = item->address;
        frame->return_address = next;
        run_in_top(follower, place, PTD_START_CALL, false);
}

/* A retpoline overwrites its return address with the place to jump to, or drops it in order to return. */
static bool return_is_jump(ptd_follower *follower, ptd_frame *top, uint64_t target) {
        const ptd_place *place;

        if (!PTD_EXCHANGE(top->retpoline, false) || target == top->return_address)
                return false;
        place = ptd_places_find(follower->places, target);
        return place->entry || ptd_frame_holds(top, target) || (top->return_address != 0 && !top->handler);
}

static PTD_ALWAYS_INLINE void return_to(ptd_follower *follower, const ptd_item *item) {
        ptd_stack *stack = &follower->stack;
        ptd_frame *top = ptd_stack_top(stack);
        ptd_place place;

        if (PTD_UNLIKELY(top->retpoline) && return_is_jump(follower, top, item->target)) {
                jump(follower, item->target, false);
        } else if (PTD_LIKELY(item->target == top->return_address && item->target != 0 &&
                              stack->n_frames > 1 && top->call.function->role != PTD_ROLE_SWAP_CONTEXT)) {
                ptd_stack_pop(stack, PTD_END_RETURN);
        } else {
                place = *ptd_places_find(follower->places, item->target);
                ptd_follower_return_elsewhere(follower, item->address, &place);
        }
}

/* The trace does not show a signal. A thread that comes back from the kernel at the start of a function,
 * and not where it left, has been given one. */
static void come_back(ptd_follower *follower, uint64_t address) {
        ptd_stack *stack = &follower->stack;
        ptd_frame *top = ptd_stack_top(stack);
        ptd_place place;

        if (top->sigreturn && follower->in_syscall && stack->n_frames > 1) {
                follower->next_address = top->return_address;
                ptd_stack_pop(stack, PTD_END_RETURN);
                top--;
        }
        if (address == follower->next_address)
                return;

        place = *ptd_places_find(follower->places, address);
        if (place.entry || (!place.function->bounded && !ptd_frame_holds(top, address))) {
                if (!ptd_follower_check_depth(follower))
                        return;
                top = ptd_stack_push(stack);
                top->handler = true;
                top->return_address = follower->next_address;
                run_in_top(follower, &place, PTD_START_SIGNAL, false);
        } else if (stack->n_frames == 1 && follower->in_syscall && place.function != top->call.function) {
                /* The end of a handler that began before the stretch. */
                ptd_stack_pop(stack, PTD_END_RETURN);
                ptd_follower_reveal(follower, &place);
        }
}

PTD_NOINLINE void ptd_follower_arrive(ptd_follower *follower, uint64_t address) {
        ptd_stack *stack = &follower->stack;

        follower->in_gap = NULL;
        if (stack->n_frames > 0 && ptd_stack_top(stack)->unread) {
                ptd_place place = *ptd_places_find(follower->places, address);

                ptd_unread_resume(follower, &place);
        } else if (stack->n_frames > 0 && follower->stopped) {
                come_back(follower, address);
        }
        if (stack->n_frames == 0) {
                const ptd_place *place = ptd_places_find(follower->places, address);

                ptd_stack_begin_stretch(stack);
                ptd_follower_start_at(follower, place, place->entry ? PTD_START_CALL : PTD_START_EARLIER);
        }
        follower->stopped = follower->in_syscall = false;

        if (!ptd_frame_holds(ptd_stack_top(stack), address))
                jump(follower, address, false);
}

static PTD_NOINLINE void follow_far_transfer(ptd_follower *follower, const ptd_item *item) {
        if (item->target == 0) {
                follower->stopped = follower->in_syscall = true;
                follower->next_address = item->address + item->length;
        } else if (item->flow == PTD_FLOW_FAR_CALL) {
                call(follower, item);
        } else if (item->flow == PTD_FLOW_FAR_RETURN) {
                return_to(follower, item);
        } else {
                jump(follower, item->target, false);
        }
}

static void follow_instruction(ptd_follower *follower, const ptd_item *item) {
        ptd_stack *stack = &follower->stack;

        if (PTD_UNLIKELY(stack->n_frames == 0 || follower->stopped ||
                         !ptd_frame_holds(ptd_stack_top(stack), item->address)))
                ptd_follower_arrive(follower, item->address);
        stack->now.position += item->instructions;

        if (item->flow == PTD_FLOW_CALL)
                call(follower, item);
        else if (item->flow == PTD_FLOW_RETURN)
                return_to(follower, item);
        else if (PTD_UNLIKELY(item->flow >= PTD_FLOW_FAR_CALL))
                follow_far_transfer(follower, item);
        else if ((item->flow == PTD_FLOW_JUMP || item->flow == PTD_FLOW_BRANCH_TAKEN) &&
                 !ptd_frame_holds(ptd_stack_top(stack), item->target))
                jump(follower, item->target, !item->indirect);
}

/* A gap inside the calls that are open. One that an interrupt splits counts once. */
static void bridge(ptd_follower *follower, const char *cause) {
        ptd_stack *stack = &follower->stack;

        stack->n_incomplete = stack->n_frames;
        if (PTD_EXCHANGE(follower->in_gap, cause) != cause)
                ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_GAP, .cause = cause });
}

static void follow_unread_code(ptd_follower *follower, const ptd_item *item) {
        ptd_stack *stack = &follower->stack;
        ptd_place place;

        ptd_places_advance(follower->places, item->time_ns);
        /* The kernel may have begun a handler there, or ended one. */
        if (follower->stopped && !ptd_stack_top(stack)->unread)
                come_back(follower, item->address);
        if (stack->n_frames == 0)
                return;
        place = *ptd_places_find(follower->places, item->address);
        ptd_unread_enter(follower, &place);
        bridge(follower, item->cause);
        follower->stopped = true;
        follower->in_syscall = false;
}

/* An interrupt is all that the trace has of such a recursion, and tells nothing of how deep it went. */
static void check_for_silent_recursion(ptd_follower *follower, uint64_t address) {
        const ptd_places *places = follower->places;

        if (follower->stack.n_frames == 0 ||
            !ptd_code_recurses_silently(places->symbols, places->process, address, places->time_ns))
                return;
        ptd_stack_top(&follower->stack)->uncounted = true;
        bridge(follower, "a recursion without a branch writes no trace, so its depth is unknown");
}

static void follow_gap(ptd_follower *follower, const ptd_item *item) {
        const char *name =
                item->kind == PTD_ITEM_ERROR ? ptd_fault_name(item->fault) : ptd_event_name(item->event);

        /* Calls end with what was last seen of them, and the gap lasts until the next instruction. */
        if (follower->stack.n_frames == 0)
                ptd_stack_advance(&follower->stack, item->time_ns);
        break_off(follower, item->cause ? item->cause : name);
}

static PTD_NOINLINE void follow_event(ptd_follower *follower, const ptd_item *item) {
        ptd_stack *stack = &follower->stack;

        if (item->instructions > 0)
                ptd_stack_advance(stack, item->time_ns);
        stack->now.position += item->instructions;

        if (item->contained && stack->n_frames > 0) {
                follow_unread_code(follower, item);
        } else if (ptd_item_is_gap(item)) {
                follow_gap(follower, item);
        } else if (item->event == PTD_EVENT_EXEC) {
                ptd_stack_end_stretch(stack, PTD_END_UNWOUND);
                ptd_coroutines_clear(&follower->coroutines);
        } else if (item->event == PTD_EVENT_DISABLED_HARDWARE && !follower->stopped) {
                follower->stopped = true;
                follower->next_address = item->address;
                check_for_silent_recursion(follower, item->address);
        }
}

int ptd_follower_feed(const ptd_item *items, size_t count, void *userdata) {
        ptd_follower *follower = userdata;
        ptd_stack *stack = &follower->stack;

        for (const ptd_item *item = items; item < items + count && stack->result == 0; item++) {
                stack->now.id = item->id;
                if (PTD_UNLIKELY(item->kind != PTD_ITEM_INSTRUCTION)) {
                        follow_event(follower, item);
                        continue;
                }
                ptd_stack_advance(stack, item->time_ns);
                ptd_places_advance(follower->places, item->time_ns);
                follow_instruction(follower, item);
        }
        return stack->result;
}
