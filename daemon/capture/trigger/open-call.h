/* Tells whether a call that no breakpoint has seen return is still on its stack. An exception, longjmp() or
 * a return to an address without a breakpoint takes it off unseen. */
#pragma once

#include "daemon/capture/bpf/slow-calls-shared.h"
#include "daemon/capture/state/live-thread.h"

typedef enum ptd_call_presence {
        PTD_CALL_GONE,
        PTD_CALL_PRESENT,
        PTD_CALL_UNSURE, /* its thread runs, so ask again in a moment */
} ptd_call_presence;

/* The probe starts closed, and is the caller's to close in the end. */
ptd_call_presence ptd_open_call_check(const ptd_slow_message *message, const ptd_clock *clock,
                                      ptd_thread_probe *probe);
