/* What the kinds of trigger share: the record that the kernel writes when one of their events fires, and
 * whom they tell. */
#pragma once

#include "daemon/capture/host/tracepoints.h"
#include "daemon/capture/process/tracker.h"
#include "daemon/capture/state/raw-state.h"

typedef struct ptd_hit {
        int cpu;
        pid_t pid, tid;
        uint64_t time_ns;
        uint64_t address;    /* where the thread was in user space; 0 for a kernel thread */
        uint16_t tracepoint; /* its id, or 0 for a breakpoint */
        const uint8_t *raw;  /* the tracepoint's own record */
        size_t raw_size;
        const void *user; /* the registers and the stack */
        size_t user_size;
} ptd_hit;

/* What a trigger has from the moment of its event. A freeze takes what it needs, and leaves the rest. */
typedef struct ptd_evidence {
        ptd_frozen *history; /* a copy from that time; or NULL */
        ptd_raw_states states;
        ptd_blob tail; /* the end of one CPU's ring then, if the kernel has saved it */
        int tail_cpu;
} ptd_evidence;

/* What a trigger can ask of its recorder. */
typedef struct ptd_trigger_owner {
        /* Stops the rings, first the one that this thread wrote to. */
        void (*hold)(ptd_recorder *recorder, int cpu, pid_t tid);
        void (*release)(ptd_recorder *recorder);
        /* Passes a hold on to whoever asked for the trigger. */
        void (*fire)(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_evidence *evidence);
        int (*freeze)(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_frozen **ret,
                      ptd_error *err);
        void (*discard)(ptd_frozen *frozen);
        /* How long it takes until the rings overwrite what runs now; 0 if none has wrapped yet. */
        uint64_t (*history_ns)(ptd_recorder *recorder);
        /* Breakpoints may have to move. */
        void (*changed)(ptd_recorder *recorder);
        void (*notice)(ptd_recorder *recorder, const ptd_error *what);
        /* As a source's driver has them; nothing happens with one that does not. */
        void (*find_tail)(ptd_recorder *recorder, int cpu, pid_t tid, uint64_t time_ns, ptd_blob *ret);
        void (*mute_tails)(ptd_recorder *recorder, bool mute);
} ptd_trigger_owner;

/* Filled in by the recorder, along with the budget, clock and event of the rings. */
typedef struct ptd_trigger_context {
        ptd_recorder *recorder;
        const ptd_trigger_owner *owner;
        ptd_tracker *tracker;
        const ptd_cpus *cpus;
        ptd_rings rings;
} ptd_trigger_context;

/* For an event whose samples ptd_hit_parse() reads. stack_bytes may be 0. */
struct perf_event_attr ptd_hit_attr(const ptd_clock *clock, uint32_t type, uint64_t config,
                                    uint32_t stack_bytes);
/* False for another kind of record. The result points into it. */
bool ptd_hit_parse(const struct perf_event_header *record, int cpu, ptd_hit *ret);
/* False if the hit is not of that tracepoint. */
bool ptd_hit_read_field(const ptd_hit *hit, const ptd_tracepoint *tracepoint, int32_t *ret);
ptd_trigger_record ptd_hit_describe(const ptd_hit *hit, ptd_trigger_kind kind);

void ptd_hit_add_state(const ptd_hit *hit, ptd_evidence *evidence);
/* Stops the rings and fires, with the thread's state as the evidence. */
void ptd_hit_fire(const ptd_trigger_context *context, const ptd_hit *hit, const ptd_trigger_record *trigger);
