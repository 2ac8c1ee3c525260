/* Where the event lies in the history. Every verb counts time from it. */
#pragma once

#include "lib/analysis/history/extent.h"
#include "lib/base/units.h"

/* On the bundle's clock. 0 if the bundle has no event, as when it was imported. */
uint64_t ptd_time_zero_ns(ptd_trace *trace);
/* The same if a trigger fired, and otherwise 0. Listings of a snapshot that was asked for show the clock. */
uint64_t ptd_triggered_ns(ptd_trace *trace);

/* "-1.25 ms", "0 ns" or "+870 ns". */
ptd_quantity ptd_format_offset(uint64_t time_ns, uint64_t zero_ns);
/* The same in seconds: "-0.001250000". If zero_ns is 0, the reading of the clock. */
ptd_quantity ptd_format_moment(uint64_t time_ns, uint64_t zero_ns);

/* Finds the item with which a thread entered the kernel, due to go on at an address, and was still there at
 * a time. Times of instructions are only good to a clock tick, so the address decides. Returns 1 if the
 * history has that item, and 0 if it does not reach there, as samples never do. */
int ptd_thread_find_stop(ptd_thread *thread, uint64_t time_ns, uint64_t address, uint64_t *ret_id,
                         ptd_error *err);

/* The same for the event, in its thread. */
int ptd_time_zero_id(ptd_thread *thread, uint64_t *ret_id, ptd_error *err);

/* Tells which of a thread's items ran after the event. */
typedef struct ptd_event_mark {
        uint64_t time_ns; /* 0 if no trigger fired */
        uint64_t id;      /* of the last item before it; PTD_NO_ITEM if only the time tells */
} ptd_event_mark;

int ptd_event_mark_find(ptd_thread *thread, ptd_event_mark *ret, ptd_error *err);

/* id is 0 for what has none. */
static inline bool ptd_event_mark_precedes(const ptd_event_mark *mark, uint64_t id, uint64_t time_ns) {
        if (mark->id != PTD_NO_ITEM && id != 0)
                return id > mark->id;
        return mark->time_ns != 0 && time_ns > mark->time_ns;
}
