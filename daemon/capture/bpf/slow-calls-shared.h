/* What slow-calls.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

#define PTD_MAX_SLOW_TRIGGERS 16
/* Durations are counted in buckets, sixteen to each doubling, up to 18 minutes. */
#define PTD_DURATION_BUCKETS 592

static inline __u32 ptd_duration_bucket(__u64 ns) {
        __u32 shift = 0;

        for (__u32 step = 32; step > 0; step /= 2)
                shift += step * (ns >> shift >> step >= 16);
        ns = shift * 16ULL + (ns >> shift);
        return ns < PTD_DURATION_BUCKETS ? ns : PTD_DURATION_BUCKETS - 1;
}

/* The middle of the bucket. */
static inline __u64 ptd_bucket_duration_ns(__u32 bucket) {
        __u32 shift = bucket < 32 ? 0 : bucket / 16 - 1;

        return ((__u64) (bucket - shift * 16) << shift) + (1ULL << shift) / 2;
}

/* The CPU has four debug registers, and the function's entry takes one. */
#define PTD_MAX_RETURN_SITES 3
/* A function is too hot if its breakpoints are hit this often in a second: of one CPU, or of the CPU time of
 * a thread that does not block meanwhile. */
#define PTD_MAX_HITS_PER_SEC 50000

typedef enum ptd_slow_message_kind {
        PTD_SLOW_NEW_SITE, /* a call will return to an address that has no breakpoint */
        PTD_SLOW_OVERDUE,  /* a call has lasted the threshold and, unless it has left unseen, goes on */
        PTD_SLOW_RETURNED,
        PTD_SLOW_TOO_HOT,
        PTD_N_SLOW_MESSAGES,
} ptd_slow_message_kind;

/* The daemon fills one in for each trigger. Its index is the tag of the trigger's breakpoints. */
typedef struct ptd_slow_settings {
        __u64 threshold_ns; /* 0 while the trigger is off */
        __u64 serial;       /* tells it from earlier triggers with this index */
        __u64 return_sites[PTD_MAX_RETURN_SITES];
        /* No message of a kind is sent before then. Each one puts that off a little, and the daemon may do
         * so further. */
        __u64 quiet_until_ns[PTD_N_SLOW_MESSAGES];
} ptd_slow_settings;

/* The daemon maps this. */
typedef struct ptd_slow_control {
        __u64 check_period_ns; /* 0 ends the checks for calls that are overdue */
        ptd_slow_settings triggers[PTD_MAX_SLOW_TRIGGERS];
} ptd_slow_control;

/* For each trigger and CPU. */
typedef struct ptd_slow_counts {
        __u64 window_start_ns, window_hits;
        __u64 durations[PTD_DURATION_BUCKETS];
} ptd_slow_counts;

/* runtime.g begins with the bounds of the goroutine's stack. */
typedef struct ptd_go_stack {
        __u64 bottom, top;
} ptd_go_stack;

/* Which call of a function is timed: the outermost one of each thread, or goroutine. */
typedef struct ptd_call_key {
        __u64 owner; /* the tid, or the address of the goroutine's structure */
        __u32 pid;
        __u16 index;
        __u16 goroutine;
} ptd_call_key;

/* The calls that a thread has made since it last blocked. */
typedef struct ptd_call_burst {
        __u64 cpu_time_ns; /* the thread's, at the first */
        __u32 n_blocks, n_calls;
} ptd_call_burst;

typedef struct ptd_running_call {
        __u64 serial;
        __u64 start_ns; /* on CLOCK_MONOTONIC; 0 once it has returned */
        /* Where its return address lies. Go moves stacks, so there it counts from the stack's top. */
        __s64 slot;
        __u64 entry, return_address;
        __u32 tid;
        __u16 reported;
        __u16 return_watched; /* when it began */
        ptd_call_burst burst;
} ptd_running_call;

typedef struct ptd_slow_message {
        __u32 kind, cpu;
        __u64 time_ns;
        ptd_call_key key;
        ptd_running_call call;
} ptd_slow_message;
