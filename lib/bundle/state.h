/* Where a thread stood at the event: what is left of its registers and stack once the program's data is
 * gone. */
#pragma once

#include "lib/base/blob.h"

/* DWARF's numbers, from the x86-64 psABI: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15, and the address
 * of the instruction. */
enum {
        PTD_REGISTER_BX = 3,
        PTD_REGISTER_BP = 6,
        PTD_REGISTER_SP = 7,
        PTD_REGISTER_IP = 16,
        PTD_REGISTERS
};

/* A zeroed set knows none. */
typedef struct ptd_registers {
        uint32_t known; /* a bit for each number */
        uint64_t values[PTD_REGISTERS];
} ptd_registers;

static inline bool ptd_registers_know(const ptd_registers *registers, unsigned number) {
        return number < PTD_REGISTERS && (registers->known >> number & 1);
}

static inline void ptd_registers_set(ptd_registers *registers, unsigned number, uint64_t value) {
        registers->known |= 1U << number;
        registers->values[number] = value;
}

typedef struct ptd_stack_word {
        uint64_t address, value;
} ptd_stack_word;

/* All that unwinding needs. It does not own the words. */
typedef struct ptd_stack_image {
        ptd_registers registers;
        const ptd_stack_word
                *words; /* sorted by address; only those that point into code or into the stack */
        size_t n_words;
        uint64_t end; /* the first address past what was copied from the stack pointer on; 0 if unknown */
} ptd_stack_image;

/* False if the image has no such word: it was data, or was not copied. */
bool ptd_stack_image_read(const ptd_stack_image *image, uint64_t address, uint64_t *ret);

typedef struct ptd_task_state {
        uint64_t time_ns; /* when it was taken, which may be after the event; 0 if the thread has no state */
        bool moved;       /* it went on to another place between the history's end and then */

        /* Its image in the bundle's file of stacks. Use the functions below. */
        uint64_t first_word, n_words, stack_end;

        bool blocked;       /* it was asleep in the kernel, and not just waiting for a CPU */
        bool stopped;       /* by a signal or a debugger, whatever else it waited for */
        bool in_syscall;    /* if so: */
        uint64_t syscall;   /* the number */
        uint64_t futex;     /* the address that it waited on */
        char *waits_on;     /* or the file, as /proc/PID/fd names it: "socket:[4711]" */
        int64_t lock_owner; /* the thread that held the mutex at that address */
        int64_t joins;      /* or the thread whose end it waited for */
        bool endless;       /* only another thread of its process, or a signal, can end the wait */
} ptd_task_state;

/* Appends a copy of an image, which must hold no program data, to the file of stacks. */
int ptd_thread_state_store(ptd_task_state *state, ptd_blob *stacks, const ptd_stack_image *image);
/* False if the thread has none, or the file lacks it. The words stay in the file. */
bool ptd_thread_state_image(const ptd_task_state *state, const ptd_blob *stacks, ptd_stack_image *ret);
