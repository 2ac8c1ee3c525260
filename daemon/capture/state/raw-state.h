/* Where a thread stood, as the kernel told it. It still holds the program's data, so it gets into a bundle
 * only through ptd_raw_states_store(). */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "lib/bundle/bundle.h"

typedef struct ptd_raw_state {
        pid_t pid, tid;
        pid_t own_tid; /* in its pid namespace, which is what a mutex has; 0 if it was not looked up */
        uint64_t time_ns;
        ptd_registers registers;

        /* What was read. The first holds the stack pointer; the second is a stack that the thread came from.
         */
        struct {
                uint64_t start, end;
        } stacks[2];
        ptd_stack_word *words; /* those that could be addresses, in the order they were added */
        size_t n_words;

        bool blocked, stopped, in_syscall, moved;
        uint64_t syscall, futex;
        char *waits_on;
        pid_t own_lock_owner, own_joined;
        bool untimed, private_futex;
} ptd_raw_state;

void ptd_raw_state_clear(ptd_raw_state *state);

/* Takes the words of this memory that lie in one of the stacks. */
int ptd_raw_state_add_memory(ptd_raw_state *state, uint64_t address, const void *bytes, size_t size);
/* 0 if the word was not kept. */
uint64_t ptd_raw_state_word(const ptd_raw_state *state, uint64_t address);

/* The start of a pthread_mutex_t. */
#define PTD_LOCK_WORDS 6
#define PTD_WAIT_ARGUMENTS 4
/* Notes a system call that the thread sleeps in. lock is what lies at its first argument, if it is futex().
 */
void ptd_raw_state_set_wait(ptd_raw_state *state, uint64_t syscall,
                            const uint64_t arguments[PTD_WAIT_ARGUMENTS],
                            const uint32_t lock[PTD_LOCK_WORDS]);

/* Has an event's samples end in registers and that much of the stack. */
void ptd_raw_state_request(struct perf_event_attr *attr, uint32_t stack_bytes);
#define PTD_SAMPLED_REGISTERS_BYTES ((1 + PTD_REGISTERS) * sizeof(uint64_t))
/* Reads that end of a sample. -ENODATA if it is short, or of a thread without user space. */
int ptd_raw_state_parse(ptd_raw_state *state, const void *data, size_t size);

typedef struct ptd_raw_states {
        ptd_raw_state *items;
        size_t count;
} ptd_raw_states;

void ptd_raw_states_clear(ptd_raw_states *states);
/* Both leave what they take from empty, unless memory is short. */
int ptd_raw_states_take(ptd_raw_states *states, ptd_raw_state *state);
int ptd_raw_states_take_all(ptd_raw_states *states, ptd_raw_states *from);

/* Gives each task of the bundle its earliest state, with only the words that point into code or into its
 * stack. The mappings must be sorted. */
int ptd_raw_states_store(ptd_raw_states *states, ptd_bundle *bundle);
