/* Rebuilds a call stack from a thread's items. docs/internals/stacks.md has the rules. */
#pragma once

#include "lib/analysis/stack/coroutines.h"
#include "lib/symbols/places.h"

/* A return that led neither to its caller nor anywhere else that the history explains. */
typedef struct ptd_stray_return {
        uint64_t address, target, expected;
        ptd_moment at;
} ptd_stray_return;

typedef struct ptd_follower {
        ptd_stack stack;
        ptd_places *places;
        bool keep_stubs; /* PLT entries and the like are calls of their own */

        ptd_coroutines coroutines;
        bool stopped; /* the thread is in the kernel */
        bool in_syscall;
        uint64_t next_address;  /* where it is due to go on then */
        ptd_stray_return stray; /* the last one; set before the stretch ends because of it */
} ptd_follower;

void ptd_follower_clear(ptd_follower *follower);

/* Fits ptd_thread_scan() at any level. Returns the stack's result. */
int ptd_follower_feed(const ptd_item *items, size_t count, void *userdata);

/* Between follower.c and unwind.c. The stack is not empty, and the place is no pointer into the cache. */
void ptd_follower_replace_top(ptd_follower *follower, const ptd_place *place, ptd_call_end end);
void ptd_follower_reveal(ptd_follower *follower, const ptd_place *place);
/* For an empty stack. */
void ptd_follower_start_at(ptd_follower *follower, const ptd_place *place, ptd_call_start start);
/* A jump into the middle of another function. */
void ptd_follower_land(ptd_follower *follower, const ptd_place *place);
/* A return that does not simply lead to the caller. */
void ptd_follower_return_elsewhere(ptd_follower *follower, uint64_t address, const ptd_place *place);
