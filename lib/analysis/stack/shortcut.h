/* Gives a stack the calls that the decoder has paired, which is several times as fast as following their
 * items. docs/internals/stacks.md says when that is done. */
#pragma once

#include "lib/analysis/stack/follower.h"

/* A run whose calls it takes lasts no longer. */
#define PTD_SHORTCUT_LIMIT_NS INT32_MAX

/* Zeroed, then given the first two. */
typedef struct ptd_shortcut {
        ptd_follower *follower;
        bool makes_blocks;

        struct ptd_steady_clock *clocks;
        size_t n_clocks;
} ptd_shortcut;

void ptd_shortcut_clear(ptd_shortcut *shortcut);

/* Fits ptd_pairing, with the ptd_symbols as userdata. */
ptd_code_owner ptd_shortcut_find_owner(ptd_code_view *view, uint64_t address, void *symbols);

/* Nothing but the calls may be due to happen to the stack meanwhile. Returns its result. */
int ptd_shortcut_take(ptd_shortcut *shortcut, const ptd_paired_calls *calls);
