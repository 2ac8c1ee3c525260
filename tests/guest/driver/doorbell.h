/*
 * What the guest's driver and the QEMU plugin say to each other. It stands in for the RTIT MSRs.
 *
 * The driver rings by running DOORBELL_INSTRUCTION with the physical address of its CPU's
 * struct doorbell in %rdi and DOORBELL_MARK in %rsi.
 */
#pragma once

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stdint.h>
#endif

/* nopl 0x21647470(%rax,%rax), which no compiler emits. */
#define DOORBELL_INSTRUCTION 0x0f, 0x1f, 0x84, 0x00, 0x70, 0x74, 0x64, 0x21
#define DOORBELL_MARK 0x6c6c6562726f6f64ULL
#define DOORBELL_VECTORS 256
#define DOORBELL_NO_LIMIT (~0ULL)

/* TSC ticks per crystal tick. */
#define TSC_PER_CTC 100

/* The bits of attr.config, which are those of IA32_RTIT_CTL. */
#define CONFIG_BIT_PT (1ULL << 0)
#define CONFIG_BIT_CYC (1ULL << 1)
#define CONFIG_BIT_MTC (1ULL << 9)
#define CONFIG_BIT_TSC (1ULL << 10)
#define CONFIG_BIT_NORETCOMP (1ULL << 11)
#define CONFIG_BIT_BRANCH (1ULL << 13)
#define CONFIG_SHIFT_MTC_PERIOD 14
#define CONFIG_SHIFT_CYC_THRESHOLD 19
#define CONFIG_SHIFT_PSB_PERIOD 24
#define CONFIG_FIELD(config, name) ((unsigned) ((config) >> CONFIG_SHIFT_##name) & 15U)

/* The low bits of the parameter "habits": what the manual allows a CPU, and the unit otherwise does not do.
 * All of its bits seed the choice of when. */
#define HABIT_DEFERRED_TIP (1U << 0)
#define HABIT_POPPED_RETURN (1U << 1)
#define HABIT_LONG_TNT (1U << 2)
#define HABIT_PAD (1U << 3)
#define HABIT_TSC_SLIP (1U << 4)
#define HABIT_DROPPED_MTC (1U << 5)
#define HABIT_OVERFLOW (1U << 6)
#define HABIT_TSC_OFFSET (1U << 7)

enum doorbell_command {
        DOORBELL_ATTACH,
        DOORBELL_START,
        DOORBELL_STOP,
};

struct doorbell {
        uint64_t command;

        /* For ATTACH: every address at which user code can enter the kernel. */
        uint64_t syscall_entry;
        uint64_t vector_entry[DOORBELL_VECTORS];

        /* For START. */
        uint64_t config;
        uint64_t bus_ratio;
        uint64_t begin_with_psb;
        uint64_t tsc_on_pge;
        uint64_t overflow_period;
        uint64_t habits;
        uint64_t page_list; /* Physical address of the physical addresses of the ring's pages. */
        uint64_t size;      /* In bytes; a power of two. */
        uint64_t limit;     /* The position that output must not pass. */

        /* Set for START, then kept up to date by the plugin. */
        uint64_t position; /* In bytes, not wrapped. */
        uint64_t full;
};
