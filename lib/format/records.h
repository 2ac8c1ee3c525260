/* The perf records that a bundle keeps for each CPU, oldest first. */
#pragma once

#include "lib/base/blob.h"
#include "lib/format/stack-records.h"

/* Stored as PERF_RECORD_SWITCH_CPU_WIDE with a sample_id of TID and TIME, which is what LLDB reads. */
typedef struct ptd_switch {
        uint64_t time_ns;
        int32_t pid, tid;             /* who comes or goes */
        int32_t other_pid, other_tid; /* who was there before, or comes next; -1 if unknown */
        bool out;
        bool preempted;
} ptd_switch;

/* What a PERF_RECORD_SWITCH or PERF_RECORD_SWITCH_CPU_WIDE says. other is the latter's body, or NULL. */
ptd_switch ptd_switch_from_perf(uint16_t misc, ptd_perf_sample_id id, const ptd_perf_ids *other);
/* A switch that no record tells of, but that must have been. */
ptd_switch ptd_switch_implied(uint64_t time_ns, int32_t pid, int32_t tid, bool out);

/* Skips other records and stops at a damaged one. A dead thread's last switch-out, which the kernel gives
 * tid -1, gets the ids of the switch-in before it where there is one. The caller frees *ret. */
int ptd_switches_parse(const ptd_blob *blob, ptd_switch **ret, size_t *ret_count);

/* Repairs tid -1 in the same way, and moves equal times a few nanoseconds apart, as LLDB needs. */
int ptd_switches_encode(const ptd_switch *switches, size_t count, ptd_blob *ret);

/* Stored as PERF_RECORD_SAMPLE with IP, TID, TIME and CALLCHAIN, and perhaps RAW. */
typedef struct ptd_sample {
        uint64_t address;
        int32_t pid, tid;
        uint64_t time_ns;
        const uint64_t *frames; /* in the blob; innermost first, without perf's leading context marker */
        size_t n_frames;
        ptd_packed_stack stack;
        bool in_kernel;      /* which it had entered at the address */
        int32_t system_call; /* negative if it was in none */
} ptd_sample;

/* Reads the sample at or after *offset, which starts at 0, and moves past it. False at the end. */
bool ptd_samples_next(const ptd_blob *blob, size_t *offset, ptd_sample *ret);
/* The same for a file of waits. */
bool ptd_waits_next(const ptd_blob *blob, size_t *offset, ptd_wait_record *ret);
