/* A thread's history as properly nested calls, streamed in flat memory. docs/internals/stacks.md says how
 * the stacks are rebuilt. */
#pragma once

#include "lib/analysis/stack/analysis.h"

/* The events that a reader takes beside ENTER, GAP and OFF_CPU. */
typedef enum ptd_calls_flags {
        PTD_CALLS_LEAVES = 1 << 0, /* every ENTER gets one */
        PTD_CALLS_BLOCKS = 1 << 1,
} ptd_calls_flags;

/* Calls that were under way when the history, the window or the stretch after a gap begins are entered
 * there, outermost first, as far as the trace reveals them. In a sampled bundle a call is a run of samples
 * that share a frame, and each sample lasts one period. */
int ptd_calls_read(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_calls_flags flags,
                   ptd_call_fn fn, void *userdata, ptd_error *err);
