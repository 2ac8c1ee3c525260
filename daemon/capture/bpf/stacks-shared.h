/* What stacks.bpf.c shares with the daemon. */
#pragma once

#include "lib/format/stack-layout.h"

/* Each recording has a slot, which its events carry as their tag. */
#define PTD_BPF_SLOTS 64

/* The code filter has a bit for each page of address space, modulo this many. It is set for every page that
 * a recorded process has as code, so a word whose bit is clear is no return address. */
#define PTD_CODE_FILTER_BITS (1U << 21)

#define PTD_SAMPLE_WORDS 384
#define PTD_WAIT_WORDS 96
/* Shorter waits get no record. Context switches still show them. */
#define PTD_WAIT_MIN_NS 1000000

/* Where a thread last left its CPU. */
typedef struct ptd_switched_out {
        __u64 time_ns;    /* on CLOCK_MONOTONIC */
        __u64 moved_ns;   /* when it last did so at another place than the time before */
        __u64 n_switches; /* tells whether that was the last time */
        __u64 slots;      /* of the recordings that have yet to hear of the wait, as bits */
        __u64 argument;
        __s32 pid, system_call;
        ptd_stack_head stack;
        __u64 words[PTD_WAIT_WORDS];
} ptd_switched_out;

/* Each slot has two events on each CPU to write to. */
enum {
        PTD_OUTPUT_SAMPLES,
        PTD_OUTPUT_WAITS,
        PTD_N_OUTPUTS,
};

static inline __u32 ptd_output_index(__u32 slot, __u32 output, __u32 cpu) {
        return (cpu * PTD_BPF_SLOTS + slot) * PTD_N_OUTPUTS + output;
}
