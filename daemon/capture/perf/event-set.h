/* One kind of event, opened on every CPU for all that a scope covers, which writes into a set of rings. */
#pragma once

#include "daemon/capture/perf/ring.h"

typedef struct ptd_set_member {
        int fd;
        int cpu;
        sd_event_source *first_sample; /* once it has been armed */
} ptd_set_member;

typedef struct ptd_event_set {
        struct perf_event_attr attr;
        ptd_rings *rings;   /* NULL for a set that is not in use */
        const char *filter; /* for a tracepoint */
        int program;        /* the descriptor of a BPF program that decides on each sample, or 0 */
        bool enabled;
        /* Attach to threads that start meanwhile too. Some of them have inherited the event already, and
         * then report everything twice. */
        bool thorough;

        ptd_set_member *events;
        size_t n_events;
} ptd_event_set;

/* Opens the events for one CPU, or for PTD_ANY_CPU all of them, in place of any earlier ones. */
int ptd_event_set_attach(ptd_event_set *set, const ptd_scope *scope, const ptd_cpus *cpus, int cpu,
                         ptd_error *err);
void ptd_event_set_close(ptd_event_set *set);
void ptd_event_set_enable(ptd_event_set *set, bool enable);
/* Runs each event until the rings' event loop has heard of a sample from it, which needs
 * attr.wakeup_events. More samples may come meanwhile. */
void ptd_event_set_arm(ptd_event_set *set);
void ptd_event_set_disarm(ptd_event_set *set);
