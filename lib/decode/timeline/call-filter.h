/* Remembers, for each node, what a scan for calls delivers of it. */
#pragma once

#include "lib/decode/flow/path.h"
#include "lib/decode/timeline/item.h"

#define PTD_FILTER_STEPS 512
/* The exits of a node that has more are not listed. */
#define PTD_NODE_LIMIT_EXITS 4

/* An instruction of a node that calls, returns or leaves its function. */
typedef struct ptd_exit {
        uint64_t offset; /* in the file */
        int32_t displacement;
        uint16_t count; /* the node's instructions up to and with this one */
        uint8_t length;
        uint8_t flow; /* ptd_flow, if it is taken */
        bool indirect;
        bool must_be_taken; /* to count: it is a conditional branch */
        bool is_last;       /* of the node's exits */
} ptd_exit;

typedef struct ptd_call_filter {
        const ptd_graph *graph;
        ptd_code_view view; /* the caller keeps it on the code that is asked about */
        bool (*leaves_function)(const ptd_file *file, uint64_t from, uint64_t to, void *userdata);
        void *userdata;

        uint8_t *marks;        /* for each node */
        uint32_t *first_exits; /* for each node that has any */
        ptd_exit *exits;
        size_t n_exits;
        ptd_map lone; /* marks for lone nodes, by the address of the code in memory */
} ptd_call_filter;

/* Keeps what it knows if the question is the same as last time. */
int ptd_call_filter_prepare(ptd_call_filter *filter, const ptd_graph *graph,
                            const ptd_code_index *code_index, const ptd_scan_options *options);
void ptd_call_filter_clear(ptd_call_filter *filter);

/* Whether the direct jump or branch that ends a block leaves its function on the way to target. */
bool ptd_call_filter_leaves(ptd_call_filter *filter, uint32_t block, uint64_t bias, uint64_t target);

/* A step that needs a look, and its node's first exit; or PTD_NO_EXITS if those are not listed. */
typedef struct ptd_notable_step {
        uint32_t step, first_exit;
        uint64_t next_address; /* where the step after it begins */
} ptd_notable_step;

#define PTD_NO_EXITS 0

/* Another step must follow the last. Lists those of at most PTD_FILTER_STEPS steps that need a look, and
 * returns how many. Exits may move. */
size_t ptd_call_filter_apply(ptd_call_filter *filter, const ptd_path_step *steps, size_t n_steps,
                             ptd_notable_step *ret);
