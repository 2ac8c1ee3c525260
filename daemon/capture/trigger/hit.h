/* What the kinds of trigger share: the record that the kernel writes when one of their events fires, and
 * whom they tell. */
#pragma once

#include "daemon/capture/host/tracepoints.h"
#include "daemon/capture/process/tracker.h"

typedef struct ptd_hit {
        int cpu;
        pid_t pid, tid;
        uint64_t time_ns;
        uint64_t address;    /* where the thread was in user space; 0 for a kernel thread */
        uint16_t tracepoint; /* its id, or 0 for a breakpoint */
        const uint8_t *raw;  /* the tracepoint's own record */
        size_t raw_size;
} ptd_hit;

/* Filled in by the recorder, along with the budget, clock and event of the rings. */
typedef struct ptd_trigger_context {
        ptd_tracker *tracker;
        const ptd_cpus *cpus;
        ptd_rings rings;
        void (*on_fire)(const ptd_trigger_record *trigger, int cpu, void *userdata);
        void *userdata;
} ptd_trigger_context;

/* For an event whose samples ptd_hit_parse() reads. */
struct perf_event_attr ptd_hit_attr(const ptd_clock *clock, uint32_t type, uint64_t config);
/* False for another kind of record. The result points into it. */
bool ptd_hit_parse(const struct perf_event_header *record, int cpu, ptd_hit *ret);
/* False if the hit is not of that tracepoint. */
bool ptd_hit_read_field(const ptd_hit *hit, const ptd_tracepoint *tracepoint, int32_t *ret);
ptd_trigger_record ptd_hit_describe(const ptd_hit *hit, ptd_trigger_kind kind);
