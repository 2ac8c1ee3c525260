/* The stacks of coroutines that are switched out. A trace holds no stack pointer, so all that tells them
 * apart is the address at which each will go on. A zeroed set is empty. */
#pragma once

#include "lib/analysis/stack/stack.h"

typedef struct ptd_parked {
        uint64_t resumes_at;
        ptd_frame *frames;
        size_t n_frames;
        size_t copies; /* coroutines with this very stack */
} ptd_parked;

typedef struct ptd_coroutines {
        ptd_parked *parked;
        size_t n_parked;
        size_t n_frames;
        /* Some were switched out unseen, so a match might be any of those. Nothing is kept then. */
        bool incomplete;
} ptd_coroutines;

void ptd_coroutines_clear(ptd_coroutines *coroutines);
void ptd_coroutines_give_up(ptd_coroutines *coroutines);

void ptd_coroutines_park(ptd_coroutines *coroutines, uint64_t resumes_at, const ptd_frame *frames,
                         size_t n_frames);
bool ptd_coroutines_await(const ptd_coroutines *coroutines, uint64_t address);

/* Puts on an empty stack the inner frames that all coroutines waiting at the address have in common. */
void ptd_coroutines_resume(ptd_coroutines *coroutines, uint64_t address, ptd_stack *stack);
