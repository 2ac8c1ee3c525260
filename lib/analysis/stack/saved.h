/* Joins the two kinds of evidence for a call stack: the history, and the state that was saved at the event.
 * docs/internals/stacks.md has the rules. */
#pragma once

#include "lib/analysis/stack/backtrace.h"

/* A moment in a thread's life. */
typedef struct ptd_thread_moment {
        ptd_thread *thread;
        uint64_t time_ns;
        /* The last instruction up to then, or 0 if the history does not reach that far. */
        uint64_t last_id;
} ptd_thread_moment;

static inline ptd_backtrace_frame ptd_saved_frame(const ptd_function *function, uint64_t address) {
        return (ptd_backtrace_frame){ .function = function,
                                      .address = address,
                                      .start = PTD_START_EARLIER,
                                      .count = 1,
                                      .from_state = true };
}

/* Completes or corrects the stack that the history gives for that moment, which may be empty. If the
 * thread's state cannot be brought to that moment and no wait has a stack for it, the stack that is nearer
 * to it is left, with its time. */
int ptd_frame_list_use_state(ptd_frame_list *stack, ptd_analysis *analysis, ptd_thread_moment at,
                             ptd_error *err);

/* Whether a thread that has a state slept from a time until that was taken. */
bool ptd_thread_slept_until_state(const ptd_analysis *analysis, const ptd_thread *thread, uint64_t time_ns);
