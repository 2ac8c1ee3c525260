/* The state of the walker, and its inner loops. */
#pragma once

#include "lib/decode/flow/deferral.h"
#include "lib/decode/flow/path.h"
#include "lib/decode/flow/returns.h"

#define PTD_TARGET_CACHE_BITS 13

typedef struct ptd_cached_target {
        uint64_t address;
        ptd_node_ref place;
} ptd_cached_target;

/* A call that the walker has seen begin. */
typedef struct ptd_walker_frame {
        uint64_t bias;       /* of the caller */
        uint32_t returns_to; /* as a link */
        uint32_t depth;      /* its index less 1, for good */
        uint32_t function;   /* that it runs now */
        uint32_t origin;     /* that it ran before a tail call, or 0 */
        ptd_paired_call *call;
} ptd_walker_frame;

/* One job's. Zeroed, then given the first seven, and its judge's two. */
typedef struct ptd_walker {
        const ptd_graph *graph;
        ptd_graph_builder *builder;
        const ptd_guards *guards;
        const ptd_parsed_segment *parsed;
        ptd_code_view *view;
        ptd_returns *returns;
        ptd_deferral *deferral;

        bool counts_prompt; /* targets, which is slow */

        /* While calls are paired, these lie on top of the returns. The first stands for the frame that the
         * reader has on top. */
        ptd_walker_frame frames[PTD_RETURN_STACK_DEPTH + 1];
        ptd_judge judge;
        ptd_cached_target targets[1 << PTD_TARGET_CACHE_BITS];
} ptd_walker;

/* The most decisions that an inner loop takes at a time. */
#define PTD_WALKER_BATCH_DECISIONS 2048
/* So many instructions without a decision may pass before the walker looks at the guards. */
#define PTD_WALKER_GUARD_MARGIN ((PTD_SOON_NODES + 2) * PTD_NODE_LIMIT_INSTRUCTIONS)

typedef struct ptd_walker_state {
        ptd_walker *walker;
        ptd_run *run;
        ptd_segment_path *path;
        ptd_node_ref place; /* its node is PTD_NO_NODE if only the run's address is known */
        bool has_stepped;   /* so the next step need not be a true one */

        /* While a step is being merged. */
        bool is_merging;
        unsigned n_frames; /* above the first */
        size_t first_call;

        /* For the guards: where the path stood when a decision was first seen to be still due. */
        uint32_t due_decision;
        uint64_t due_position;
} ptd_walker_state;

static inline ptd_cached_target *ptd_walker_cached_target(ptd_walker *walker, uint64_t address,
                                                          uint32_t tag) {
        return &walker->targets[((address + tag) * UINT64_C(0x9e3779b97f4a7c15)) >>
                                (64 - PTD_TARGET_CACHE_BITS)];
}

/* NULL if the address has no code that the walker can follow. */
const ptd_node_ref *ptd_walker_look_up(ptd_walker *walker, uint64_t address);

/* Of a branch. PTD_NO_NODE if the graph is full. */
static inline uint32_t ptd_walker_follow_link(const ptd_walker *walker, uint32_t node, bool taken) {
        return ptd_node_next(&walker->graph->nodes[node], taken)
                       ?: ptd_graph_link(walker->builder, node, taken);
}

/* For an indirect branch other than a return. False if the decision is no target, and none was deferred. */
static PTD_ALWAYS_INLINE bool ptd_walker_has_target(ptd_walker *walker, uint8_t *decision) {
        if (PTD_LIKELY(*decision == PTD_DECISION_TARGET))
                return true;
        if (!ptd_decision_is_bit(*decision) || !ptd_decisions_undefer(decision))
                return false;
        return walker->deferral->seen = true;
}

/* Takes a batch of nodes, for as long as nothing has to be built, looked up or checked. */
int ptd_walker_hurry(ptd_walker_state *w);
