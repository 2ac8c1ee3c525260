/* Makes calls of samples, and of the stacks of waits: a frame lasts as long as one after another has it. */
#pragma once

#include "lib/analysis/stack/chain.h"
#include "lib/analysis/stack/stack.h"

/* Zero all but the first three, and the waits if they are to count. */
typedef struct ptd_sample_follower {
        ptd_analysis *analysis;
        const ptd_thread *thread;
        ptd_stack *stack;
        const ptd_off_cpu *waits; /* those still to come */
        size_t n_waits;

        /* The time of the last sample, or the end of the last wait. How long a sample lasts is known only
         * with what follows it. */
        uint64_t last_ns;
        bool last_was_wait;
} ptd_sample_follower;

/* Takes items of the kind PTD_ITEM_SAMPLE. Returns the stack's result. */
int ptd_sample_follower_feed(ptd_sample_follower *follower, const ptd_item *items, size_t count);
/* Takes those that begin before a time. */
void ptd_sample_follower_take_waits(ptd_sample_follower *follower, uint64_t before_ns);
void ptd_sample_follower_finish(ptd_sample_follower *follower);
