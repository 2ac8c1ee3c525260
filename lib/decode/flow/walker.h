/* The fast engine. It follows a parsed segment's decisions through the graph, and gives up on anything
 * unusual. */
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

/* -EAGAIN if the segment is one for libipt. */
int ptd_walker_run(ptd_walker *walker, ptd_run *run, ptd_segment_path *path);
