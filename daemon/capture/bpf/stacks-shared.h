/* What stacks.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

/* Each recording has a slot, which its events carry as their tag. */
#define PTD_BPF_SLOTS 64

/* The code filter has a bit for each page of address space, modulo this many. It is set for every page that
 * a recorded process has as code, so a word whose bit is clear is no return address. */
#define PTD_CODE_FILTER_BITS (1U << 21)

#define PTD_SAMPLE_WORDS 384
#define PTD_WAIT_WORDS 96
/* Shorter waits get no record. Context switches still show them. */
#define PTD_WAIT_MIN_NS 1000000

/* Each slot has two events on each CPU to write to. */
enum {
        PTD_OUTPUT_SAMPLES,
        PTD_OUTPUT_WAITS,
        PTD_N_OUTPUTS,
};

static inline __u32 ptd_output_index(__u32 slot, __u32 output, __u32 cpu) {
        return (cpu * PTD_BPF_SLOTS + slot) * PTD_N_OUTPUTS + output;
}
