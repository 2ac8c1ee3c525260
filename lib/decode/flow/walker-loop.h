/* The state of the walker, and its inner loop. */
#pragma once

#include "lib/decode/flow/deferral.h"
#include "lib/decode/flow/path.h"
#include "lib/decode/flow/returns.h"

#define PTD_TARGET_CACHE_BITS 14

typedef struct ptd_cached_target {
        uint64_t address;
        ptd_node_ref place;
} ptd_cached_target;

/* One job's. Zeroed, then given the first six. */
typedef struct ptd_walker {
        ptd_graph *graph;
        const ptd_guards *guards;
        const ptd_parsed_segment *parsed;
        ptd_code_view *view;
        ptd_returns *returns;
        ptd_deferral *deferral;

        bool counts_prompt; /* targets, which is slow */

        ptd_cached_target targets[1 << PTD_TARGET_CACHE_BITS];
} ptd_walker;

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
