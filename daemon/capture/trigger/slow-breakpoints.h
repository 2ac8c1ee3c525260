/* The breakpoints between which the kernel times a function: at its entry in each process, and at each
 * address that a call has been seen to return to. Learning those needs no disassembler, and covers tail
 * calls. */
#pragma once

#include "daemon/capture/bpf/call-timer.h"
#include "daemon/capture/trigger/function.h"

typedef struct ptd_timing_breakpoint {
        uint64_t address; /* 0 if unused */
        uint64_t entry;   /* the same, unless calls of that entry return here */
        ptd_event_set events;
} ptd_timing_breakpoint;

/* Zero all but the first four. */
typedef struct ptd_slow_breakpoints {
        const ptd_watched *watched;
        ptd_watched_function *function;
        ptd_call_timer *timer;
        unsigned index; /* in the timer */

        ptd_timing_breakpoint items[PTD_MAX_BREAKPOINTS];
} ptd_slow_breakpoints;

/* Follows the function to where the live processes have it. */
int ptd_slow_breakpoints_place(ptd_slow_breakpoints *breakpoints, ptd_error *err);
int ptd_slow_breakpoints_add_return(ptd_slow_breakpoints *breakpoints, const ptd_running_call *call,
                                    ptd_error *err);
bool ptd_slow_breakpoints_have(const ptd_slow_breakpoints *breakpoints, uint64_t address);
/* They also stop other programs of the target that run the same addresses. */
bool ptd_slow_breakpoints_hit_function(const ptd_slow_breakpoints *breakpoints,
                                       const ptd_slow_message *message);
void ptd_slow_breakpoints_remove(ptd_slow_breakpoints *breakpoints);
size_t ptd_slow_breakpoints_count(const ptd_slow_breakpoints *breakpoints);
