/* The state of the walker within a run, and its inner loop. */
#pragma once

#include "lib/decode/flow/walker.h"

/* The most steps that the inner loop adds to a path at a time. */
#define PTD_WALKER_BATCH_STEPS 16384

typedef struct ptd_walker_state {
        ptd_walker *walker;
        ptd_run *run;
        ptd_segment_path *path;
        ptd_node_ref place; /* its node is PTD_NO_NODE if only the run's address is known */
        size_t first_step;  /* of the run */

        /* For skipping calls: the step of each call on the return stack, or 0 if it cannot be skipped; and
         * how many steps must stay as they are. */
        uint32_t call_steps[PTD_RETURN_STACK_DEPTH];
        uint32_t n_fixed_steps;

        /* For the guards: where the path stood when a decision was first seen to be still due. */
        uint32_t due_decision;
        uint64_t due_position;
} ptd_walker_state;

static inline ptd_cached_target *ptd_walker_cached_target(ptd_walker *walker, uint64_t address,
                                                          uint32_t tag) {
        return &walker->targets[((address + tag) * UINT64_C(0x9e3779b97f4a7c15)) >>
                                (64 - PTD_TARGET_CACHE_BITS)];
}

/* Takes nodes for as long as nothing has to be built, looked up or checked. */
void ptd_walker_hurry(ptd_walker_state *w);
/* For the node of the path's last step, which was taken outside that loop, before its call is pushed. */
void ptd_walker_note_step(ptd_walker_state *w);
/* Must come after the run's last step. */
void ptd_walker_finish_steps(ptd_walker_state *w);
