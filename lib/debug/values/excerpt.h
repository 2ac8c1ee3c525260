/* The last instructions of all of a process's threads, in the order of the clock. */
#pragma once

#include "lib/debug/core/dump.h"

typedef enum ptd_excerpt_kind {
        PTD_EXCERPT_INSTRUCTION,
        PTD_EXCERPT_INTERRUPT, /* the address is that of the instruction that was due */
        PTD_EXCERPT_GAP,
} ptd_excerpt_kind;

typedef struct ptd_excerpt_step {
        uint64_t id, address, time_ns;
        uint64_t next; /* see ptd_item_next_address() */
        uint32_t thread;
        uint8_t kind;
} ptd_excerpt_step;

typedef struct ptd_excerpt {
        ptd_excerpt_step *steps;
        size_t n_steps;
        /* From this step on, no thread's are left out. The earlier ones show which system call each thread
         * was in. */
        size_t first;
        bool whole; /* a longer excerpt would reach no further back */
} ptd_excerpt;

/* Takes about so many steps, but none from before the last gap of the event's thread. */
int ptd_excerpt_read(ptd_excerpt *excerpt, const ptd_dump *dump, size_t n_wanted, ptd_error *err);
void ptd_excerpt_clear(ptd_excerpt *excerpt);
