/* A core dump that has been checked against a bundle: how it joins each thread's history, and what can be
 * said of the memory at an address. */
#pragma once

#include "lib/debug/core/core.h"
#include "lib/debug/history/debuggee.h"

typedef enum ptd_grade {
        PTD_UNKNOWN,
        PTD_ASSUMED,
        PTD_PROVEN,
} ptd_grade;

/* A stable name, as in ptctl's JSON. */
const char *ptd_grade_name(ptd_grade grade);

typedef struct ptd_dumped_thread {
        ptd_grade grade; /* of the registers, as those that the thread has at its end */
        struct user_regs_struct registers;
        bool ran_on; /* after its history, and before it had those registers */
        /* The registers are those from before this item, and not from the end; or PTD_NO_ITEM. */
        uint64_t cut_id;
} ptd_dumped_thread;

typedef struct ptd_dump {
        const ptd_core *core;
        const ptd_debuggee *debuggee;
        ptd_dumped_thread *threads; /* in the debuggee's order */
        /* Why the dump may be of a later moment than the end of the history, as a clause; or NULL. */
        const char *later;
        bool has_strangers;        /* threads that the recording did not follow */
        uint64_t *thread_pointers; /* of the core's threads, sorted */
} ptd_dump;

/* Refuses a core of another process, build or moment. Both arguments must outlive the result. It moves
 * the ends of the debuggee's threads to where the dump has them. */
int ptd_dump_new(const ptd_core *core, ptd_debuggee *debuggee, ptd_dump **ret, ptd_error *err);
void ptd_dump_free(ptd_dump *dump);
PTD_DEFINE_CLEANUP(ptd_dump, ptd_dump_free)

typedef enum ptd_memory_kind {
        PTD_MEMORY_UNMAPPED,  /* by the time of the dump */
        PTD_MEMORY_VOLATILE,  /* the kernel changes it at any time */
        PTD_MEMORY_SHARED,    /* another process may */
        PTD_MEMORY_PRIVATE,   /* only the process changes it */
        PTD_MEMORY_PROTECTED, /* a binary's data that was read-only at the dump, such as its GOT */
        PTD_MEMORY_CONSTANT,  /* a binary's code and constants */
} ptd_memory_kind;

/* Eight bytes at a multiple of eight. */
typedef struct ptd_dumped_word {
        ptd_memory_kind kind;
        uint64_t value;
        uint8_t present;  /* a bit for each byte */
        uint64_t from_ns; /* when the binary was loaded */
} ptd_dumped_word;

ptd_dumped_word ptd_dump_word(const ptd_dump *dump, uint64_t address);

/* A thread's registers and the inner part of its stack, for unwinding. The caller frees *ret_words. */
int ptd_dump_image(const ptd_dump *dump, size_t thread, ptd_stack_image *ret, ptd_stack_word **ret_words);
/* ptd_debuggee_stack(), with the older callers taken from the dump. */
int ptd_dump_stack(const ptd_dump *dump, size_t thread, uint64_t id, ptd_tree_stack *ret, ptd_error *err);

/* By DWARF's number. */
uint64_t ptd_dumped_register(const struct user_regs_struct *registers, unsigned number);
