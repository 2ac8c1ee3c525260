/* The control-flow graph of all code that was reached, built as the walkers go. It is keyed by file and
 * offset, so all threads, processes and jobs share it. Nodes never move or change their meaning. They are
 * read and built without a lock, since all jobs meet new code at the same time. */
#pragma once

#include <pthread.h>

#include "lib/base/map.h"
#include "lib/bundle/code-view.h"
#include "lib/decode/flow/instruction.h"
#include "lib/decode/flow/link.h"

#define PTD_BLOCK_LIMIT_INSTRUCTIONS 16
#define PTD_NODE_LIMIT_INSTRUCTIONS 256

/* The first numbers stand for one instruction each, at offset 0, for paths that libipt finds. */
#define PTD_LONE_NODES 256
#define PTD_NO_NODE 0
/* Is one of them, and stands for any instructions that the reader of a path has no use for. */
#define PTD_MERGED_NODE 1

static inline uint32_t ptd_lone_node(unsigned length, unsigned transfer) {
        return length << 4 | transfer;
}

/* How a node ends. */
typedef enum ptd_node_kind {
        PTD_NODE_UNBUILT,
        PTD_NODE_BRANCH,
        PTD_NODE_RETURN,
        PTD_NODE_INDIRECT,
        PTD_NODE_DIRECT,  /* takes no decision, and goes on by its first way */
        PTD_NODE_OUTSIDE, /* is no code, but an offset beyond its region */
        PTD_NODE_UNKNOWN, /* is left to libipt */
} ptd_node_kind;

/* What a walk needs: the way from a block, through direct jumps and at most one call, to a decision. */
typedef struct ptd_node {
        /* Not taken and taken, as a link; 0 until first needed. Atomic. ptd_node_next() reads them. */
        uint32_t ways[2];
        uint32_t returns_to; /* if there is a call on the way */
        uint16_t count;      /* of instructions */
        uint8_t kind;        /* ptd_node_kind; stored last */
        uint8_t no_way;      /* PTD_LINK_NO_WAY; whoever sets it builds the node */
} ptd_node;

/* The instructions of a node's first block, of which only the last may transfer control. */
typedef struct ptd_block {
        uint64_t lengths; /* four bits each, the first lowest */
        uint64_t offset;  /* in the file */
        int32_t displacement;
        uint32_t successor; /* if the last instruction takes no decision */
        uint32_t region;
        uint8_t count, size;
        uint8_t transfer; /* ptd_transfer */
        bool loads_cr3;
} ptd_block;

typedef struct ptd_graph {
        ptd_node *nodes;
        ptd_block *blocks;  /* under the same numbers */
        ptd_link_ways ways; /* in the nodes */
        uint32_t capacity;
        uint32_t *chain; /* from each node to the next in its bucket */
        struct ptd_graph_region *regions;

        pthread_mutex_t lock; /* for the rest */
        uint32_t count;       /* of the numbers that builders have taken */
        uint32_t n_regions;
        uint64_t region_bytes; /* of code, in all of them */
        ptd_map region_by_code;
} ptd_graph;

/* One job's means to add to a graph. Zeroed, then given that. */
typedef struct ptd_graph_builder {
        ptd_graph *graph;
        uint32_t next, end;   /* the numbers that it has in stock */
        uint32_t last_region; /* that it found, plus 1 */
} ptd_graph_builder;

/* trace_bytes bounds how much code a trace can reach. */
int ptd_graph_init(ptd_graph *graph, uint64_t trace_bytes);
void ptd_graph_clear(ptd_graph *graph);
size_t ptd_graph_memory_bytes(const ptd_graph *graph);
/* A zeroed item for each node that there may be, for ptd_pages_free(). NULL if memory is short. */
void *ptd_graph_new_array(const ptd_graph *graph, size_t item_bytes);

static inline ptd_node_kind ptd_node_kind_of(const ptd_node *node) {
        return __atomic_load_n(&node->kind, __ATOMIC_ACQUIRE);
}

static inline uint32_t ptd_node_next(const ptd_node *node, bool taken) {
        return (__atomic_load_n(&node->ways[taken], __ATOMIC_ACQUIRE) & ~PTD_LINK_STOP) >> PTD_LINK_SHIFT;
}

static inline bool ptd_node_has_code(const ptd_node *node) {
        return ptd_node_kind_of(node) >= PTD_NODE_BRANCH && ptd_node_kind_of(node) <= PTD_NODE_DIRECT;
}

static inline unsigned ptd_block_last_length(const ptd_block *block) {
        return (block->lengths >> (4 * (block->count - 1))) & 15;
}

static inline bool ptd_block_pushes_return(const ptd_block *block) {
        return ptd_transfer_pushes_return(block->transfer, block->displacement);
}

/* The block in which a built node ends. */
const ptd_block *ptd_graph_last_block(const ptd_graph *graph, uint32_t node);

/* Whether a built node takes a decision, or one of the next few does. It builds those. */
#define PTD_SOON_NODES 3
bool ptd_graph_decides_soon(ptd_graph_builder *builder, uint32_t node);

/* These give PTD_NO_NODE when the graph is full. The range must have code at the address. */
uint32_t ptd_graph_find(ptd_graph_builder *builder, const ptd_code_range *range, uint64_t address);
/* Fills in one way of a branch. */
uint32_t ptd_graph_link(ptd_graph_builder *builder, uint32_t node, bool taken);

/* Gives a node its kind, if it has none yet. Returns whether it has instructions. */
bool ptd_graph_build(ptd_graph_builder *builder, uint32_t node);
