/* Makes calls of samples: a frame lasts as long as one sample after another has it. */
#pragma once

#include "lib/analysis/stack/analysis.h"
#include "lib/analysis/stack/stack.h"

/* Zero all but the first two. */
typedef struct ptd_sample_follower {
        ptd_analysis *analysis;
        ptd_stack *stack;
        const ptd_sample *last; /* how long it lasts is known only with the next one */
} ptd_sample_follower;

/* Takes items of the kind PTD_ITEM_SAMPLE. Returns the stack's result. */
int ptd_sample_follower_feed(ptd_sample_follower *follower, const ptd_item *items, size_t count);
void ptd_sample_follower_finish(ptd_sample_follower *follower);
