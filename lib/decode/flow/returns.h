/* The calls that compressed returns lead back to. The hardware keeps them for a CPU, across its threads. */
#pragma once

#include "lib/decode/flow/graph.h"

/* As deep as the hardware's. */
#define PTD_RETURN_STACK_DEPTH 64
/* Marks a call that was made before the current section. No view has this tag. */
#define PTD_TAG_INHERITED 0

/* A node in an address space. */
typedef struct ptd_node_ref {
        uint64_t bias;
        uint32_t node;
        uint32_t tag; /* of the view that this holds for */
} ptd_node_ref;

static inline uint64_t ptd_node_ref_address(const ptd_graph *graph, ptd_node_ref place) {
        return place.bias + graph->blocks[place.node].offset;
}

typedef struct ptd_returns {
        unsigned top, depth;
        ptd_node_ref places[PTD_RETURN_STACK_DEPTH];

        /* The inherited calls that have returned, in that order. */
        ptd_node_ref inherited[PTD_RETURN_STACK_DEPTH];
        unsigned n_inherited;
} ptd_returns;

static inline void ptd_returns_push(ptd_returns *returns, ptd_node_ref place) {
        returns->places[returns->top++ % PTD_RETURN_STACK_DEPTH] = place;
        returns->depth += returns->depth < PTD_RETURN_STACK_DEPTH;
}

/* Means nothing if the stack is empty. */
static inline const ptd_node_ref *ptd_returns_top(const ptd_returns *returns) {
        return &returns->places[(returns->top - 1) % PTD_RETURN_STACK_DEPTH];
}

/* The stack must not be empty. */
static inline ptd_node_ref ptd_returns_pop(ptd_returns *returns) {
        ptd_node_ref place = returns->places[--returns->top % PTD_RETURN_STACK_DEPTH];

        returns->depth--;
        if (place.tag == PTD_TAG_INHERITED)
                returns->inherited[returns->n_inherited++] = place;
        return place;
}

/* A return that is not compressed uses up its call all the same (SDM, "Indirect Transfer Compression for
 * Returns"). */
static inline void ptd_returns_drop(ptd_returns *returns) {
        if (returns->depth > 0)
                ptd_returns_pop(returns);
}
