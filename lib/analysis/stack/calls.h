/* A thread's history as properly nested calls, streamed in flat memory. docs/internals/stacks.md says how
 * the stacks are rebuilt. */
#pragma once

#include "lib/analysis/stack/analysis.h"

/* Every ENTER gets its LEAVE. Calls that were under way when the history, the window or the stretch after
 * a gap begins are entered there, outermost first, as far as the trace reveals them. In a sampled bundle a
 * call is a run of samples that share a frame, and each sample lasts one period. */
int ptd_calls_stream(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_call_fn fn,
                     void *userdata, ptd_error *err);
/* The same without the LEAVEs, which is faster. */
int ptd_calls_list(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_call_fn fn,
                   void *userdata, ptd_error *err);
