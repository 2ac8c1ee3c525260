/* The slow trigger. The kernel times the calls, and this decides when to take the snapshot: at the end of a
 * slow call if that comes soon enough, and otherwise while it goes on. */
#pragma once

#include "daemon/capture/trigger/open-call.h"
#include "daemon/capture/trigger/slow-breakpoints.h"

#define PTD_MAX_OVERDUE_CALLS 8

typedef struct ptd_overdue_call {
        ptd_slow_message message; /* its start is 0 if unused */
        uint64_t seen_ns;         /* when it was last found on its stack, or 0 */
        uint64_t deadline_ns;     /* for its end */
        bool closed;
        ptd_thread_probe probe;
} ptd_overdue_call;

typedef struct ptd_slow_trigger {
        ptd_slow_breakpoints breakpoints; /* its timer is NULL until it is initialized */
        uint64_t holdoff_ns, quiet_until_ns;
        ptd_overdue_call overdue[PTD_MAX_OVERDUE_CALLS];
        ptd_slow_message
                returned;         /* waits for the sample with its thread's state; its time is 0 if unused */
        sd_event_source *tick;    /* runs while there are any */
        sd_event_source *cooling; /* there while the function is too hot */
        bool noticed_callers;
} ptd_slow_trigger;

/* For a zeroed one, which must not move afterwards. */
int ptd_slow_trigger_init(ptd_slow_trigger *trigger, const ptd_watched *watched,
                          ptd_watched_function *function, ptd_call_timer *timer, uint64_t holdoff_ns,
                          ptd_error *err);
void ptd_slow_trigger_close(ptd_slow_trigger *trigger);
/* Follows a change in the target's processes. A failure is also left as the function's obstacle. */
int ptd_slow_trigger_place(ptd_slow_trigger *trigger, ptd_error *err);
/* Fires if the hit is the return of a slow call, and says so. */
bool ptd_slow_trigger_on_hit(ptd_slow_trigger *trigger, const ptd_hit *hit);
