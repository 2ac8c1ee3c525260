/* The event loop's scheduling priority. A busy ring lasts milliseconds, and on a loaded host an ordinary
 * thread can wait longer than that for a CPU. So the loop sleeps as a real-time thread of the lowest rank,
 * and becomes an ordinary one for as long as it has much to do. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/macro.h"

typedef struct ptd_priority {
        sd_event_source *check, *timer;
        uint64_t since_ns, since_cpu_ns; /* when the present reckoning began */
        bool lowered;
} ptd_priority;

/* For the calling thread, but not for the threads and processes that it starts. */
int ptd_priority_raise(void);

/* -EPERM without the right to. */
int ptd_priority_manage(ptd_priority *priority, sd_event *event);
void ptd_priority_close(ptd_priority *priority);
