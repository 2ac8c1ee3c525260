/* One kind of event, opened on every CPU for all that a scope covers, which writes into a set of rings. */
#pragma once

#include "daemon/capture/perf/ring.h"

typedef struct ptd_tap_event {
        int fd;
        int cpu;
        sd_event_source *first_sample; /* once it has been armed */
} ptd_tap_event;

typedef struct ptd_tap {
        struct perf_event_attr attr;
        ptd_rings *rings;   /* NULL for a tap that is not in use */
        const char *filter; /* for a tracepoint */
        bool enabled;
        /* Attach to threads that start meanwhile too. Some of them have inherited the event already, and
         * then report everything twice. */
        bool thorough;

        ptd_tap_event *events;
        size_t n_events;
} ptd_tap;

/* Opens the events for one CPU, or for PTD_ANY_CPU all of them, in place of any earlier ones. */
int ptd_tap_attach(ptd_tap *tap, const ptd_scope *scope, const ptd_cpus *cpus, int cpu, ptd_error *err);
void ptd_tap_close(ptd_tap *tap);
void ptd_tap_enable(ptd_tap *tap, bool enable);
/* Runs each event until the rings' event loop has heard of a sample from it, which needs
 * attr.wakeup_events. More samples may come meanwhile. */
void ptd_tap_arm(ptd_tap *tap);
void ptd_tap_disarm(ptd_tap *tap);
