/* One pass over a thread, as the steps of its call stack. */
#pragma once

#include "lib/analysis/stack/analysis.h"
#include "lib/analysis/stack/follower.h"

typedef struct ptd_walk_options {
        ptd_window window;
        bool keep_stubs;
        /* The stacks of waits count like samples, and a wait that has not ended lasts until the event.
         * Otherwise the walk ends where the thread last ran. */
        bool waits;
        bool older_callers;   /* are revealed from the thread's state */
        bool only_open_calls; /* calls that return may make no step */
        bool blocks;          /* fn takes PTD_STEP_BLOCK, which is several times as fast */
        uint64_t from_ns;     /* where to begin reading; unlike with the window, nothing earlier is known */
        /* If not 0, the walk covers just these items, and knows nothing of those before. With first_id but
         * without from_ns it goes item by item, which suits a short walk. */
        uint64_t first_id, last_id;
        ptd_step_fn fn;
        void *userdata;
} ptd_walk_options;

/* Returns 0, a failure, or fn's first result that was not 0. */
int ptd_walk(ptd_analysis *analysis, ptd_thread *thread, const ptd_walk_options *options, ptd_error *err);

/* The follower that made a step of an instruction trace. */
const ptd_follower *ptd_walk_follower(const ptd_stack *stack);
