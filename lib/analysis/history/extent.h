/* How far the history of a trace and its threads reaches, whether it holds instructions or samples. */
#pragma once

#include "lib/decode/timeline/scan.h"

#define PTD_NO_ITEM UINT64_MAX

#define ptd_cursor_failure(err, code) ptd_error_set((err), (code), "Cannot decode the trace: %m")

/* For wording a result. What computes one goes by the kind of each item. */
static inline bool ptd_trace_is_sampled(const ptd_trace *trace) {
        return ptd_trace_bundle(trace)->type == PTD_BUNDLE_SAMPLE;
}

/* The id of the first item from a time on, or PTD_NO_ITEM. */
int ptd_thread_id_at(ptd_thread *thread, uint64_t time_ns, uint64_t *ret, ptd_error *err);

/* Moves a thread's cursor to the last item up to a time, or with 0 to the last of all. Returns as
 * ptd_cursor_seek() does. */
int ptd_cursor_go_to_time(ptd_cursor *cursor, ptd_thread *thread, uint64_t until_ns);

/* The time of a thread's first instruction or sample, or going backward its last. Returns 1 if it has one.
 */
int ptd_thread_edge(ptd_thread *thread, ptd_direction direction, uint64_t *ret_time_ns, ptd_error *err);

/* From the oldest instruction or sample to the moment that the rings were frozen. Both are 0 if the trace
 * has no times. */
int ptd_trace_extent(ptd_trace *trace, uint64_t *ret_first_ns, uint64_t *ret_last_ns, ptd_error *err);

/* The thread in which the event happened, or NULL. */
ptd_thread *ptd_time_zero_thread(ptd_trace *trace);
/* That thread, or else the only one that ran. NULL if there is no such thread. */
int ptd_trace_obvious_thread(ptd_trace *trace, ptd_thread **ret, ptd_error *err);
