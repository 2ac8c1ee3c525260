/* The fast engine. It follows a survey's decisions through the graph, and gives up on anything unusual. */
#pragma once

#include "lib/decode/path.h"

/* As deep as the hardware's. */
#define PTD_RETURN_STACK_DEPTH 64
#define PTD_TARGET_CACHE_BITS 14

/* A node in an address space. */
typedef struct ptd_place {
        uint64_t bias;
        uint32_t node;
        uint32_t tag; /* of the view that this holds for */
} ptd_place;

typedef struct ptd_cached_target {
        uint64_t address;
        ptd_place place;
} ptd_cached_target;

/* One job's. Zeroed, then given the first four. */
typedef struct ptd_walker {
        ptd_graph *graph;
        const ptd_guards *guards;
        const ptd_survey *survey;
        ptd_view *view;

        unsigned top, depth;
        ptd_place returns[PTD_RETURN_STACK_DEPTH];
        ptd_cached_target targets[1 << PTD_TARGET_CACHE_BITS];
} ptd_walker;

/* -EAGAIN if the segment is one for libipt. */
int ptd_walker_run(ptd_walker *walker, ptd_run *run, ptd_path *path);
