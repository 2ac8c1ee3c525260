/* The raw data of the samples and waits that carry a stack, as the kernel writes it and a bundle stores it.
 * A BPF program includes this too. */
#pragma once

#include <linux/types.h>

/* A stack is kept as those of its words that point into code or up the stack, lowest first. Each is packed
 * with its slot, which counts words from this far below the stack pointer. */
#define PTD_STACK_RED_ZONE_BYTES 64
#define PTD_STACK_WORD_LIMIT (1ULL << 47)

static inline __u64 ptd_packed_word(__u32 slot, __u64 value) {
        return (__u64) slot << 48 | value;
}

static inline __u64 ptd_packed_word_address(__u64 word, __u64 sp) {
        return (sp & ~7ULL) - PTD_STACK_RED_ZONE_BYTES + (word >> 48) * 8;
}

static inline __u64 ptd_packed_word_value(__u64 word) {
        return word % PTD_STACK_WORD_LIMIT;
}

enum {
        PTD_RAW_SAMPLE = 1,
        PTD_RAW_WAIT = 2,
};

typedef struct ptd_stack_head {
        __u64 address; /* 0 if there is no stack */
        __u64 sp, bp;
        __u64 n_words;
} ptd_stack_head;

/* Follows a sample's call chain, and is followed by the words. */
typedef struct ptd_sample_tail {
        __u32 size; /* of all that follows this member */
        __u8 kind;  /* PTD_RAW_SAMPLE */
        /* The thread was in the kernel, and all addresses tell where it had left its own code. */
        __u8 in_kernel;
        __u16 system_call; /* that it was in, plus 1; or 0 */
        ptd_stack_head stack;
} ptd_sample_tail;

/* What ended a wait. */
typedef enum ptd_waker {
        PTD_WAKER_UNKNOWN,
        PTD_WAKER_THREAD,
        PTD_WAKER_TIMER,
        PTD_WAKER_DISK,
        PTD_WAKER_NETWORK,
        PTD_WAKER_INTERRUPT, /* any other */
        PTD_WAKER_KERNEL,    /* one of the kernel's own threads */
        PTD_WAKER_THAW, /* the freezer of cgroup v1 or of a suspend, which lets a wait go on until then */
} ptd_waker;

enum {
        PTD_WAIT_IO = 1 << 0, /* the kernel counted it as waiting for I/O */
        PTD_WAIT_THROTTLED =
                1 << 1, /* the thread could run from then on, but its cgroup had no CPU time left */
        PTD_WAIT_STOPPED = 1 << 2, /* by a signal, a debugger or the cgroup's freezer */
};

/* Written when a thread is woken or throttled. The words of the two stacks follow. */
typedef struct ptd_wait_body {
        __u32 size; /* of all that follows this member */
        __u8 kind;  /* PTD_RAW_WAIT */
        __u8 flags;
        __u16 waker;
        __s32 pid, tid;
        __s32 waker_pid, waker_tid;
        __s64 system_call; /* negative if it was in none */
        __u64 argument;    /* for futex(), the address */
        __u64 blocked_ns;
        ptd_stack_head stack, waker_stack;
} ptd_wait_body;
