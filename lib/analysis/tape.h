/* A walk's steps in about 32 bytes a call, to play again faster than the trace would decode. */
#pragma once

#include "lib/analysis/stack.h"

/* A zeroed one is empty. */
typedef struct ptd_tape {
        uint64_t *words;
        size_t n_words;
        ptd_moment last;
        uint64_t first_tick_ns;
        bool overrun; /* the walk was too long, and nothing is kept */
} ptd_tape;

void ptd_tape_clear(ptd_tape *tape);
void ptd_tape_record(ptd_tape *tape, const ptd_stack *stack, const ptd_step *step);

/* Makes the same steps, but for BREAK, on a new stack without a window. Returns the stack's result. */
int ptd_tape_play(const ptd_tape *tape, const ptd_symbols *symbols, ptd_stack *stack);
