#include "lib/decode/timeline/call-filter.h"

#include "lib/base/pages.h"

enum {
        NOTABLE = 1, /* the node has an exit */
        JUDGED = 2,
        STAYS = 4, /* the jump or branch that ends its first block stays in the function */
        LEAVES = 8,
};

int ptd_call_filter_prepare(ptd_call_filter *filter, const ptd_graph *graph,
                            const ptd_code_index *code_index, const ptd_scan_options *options) {
        if (filter->marks && filter->leaves_function == options->leaves_function &&
            filter->userdata == options->function_userdata)
                return 0;

        ptd_call_filter_clear(filter);
        filter->graph = graph;
        filter->view.code_index = code_index;
        filter->leaves_function = options->leaves_function;
        filter->userdata = options->function_userdata;
        filter->marks = ptd_graph_new_array(graph, sizeof(*filter->marks));
        filter->first_exits = ptd_graph_new_array(graph, sizeof(*filter->first_exits));
        /* The first exit is never used, since its number is PTD_NO_EXITS. */
        if (!filter->marks || !filter->first_exits || !PTD_APPEND(filter->exits, filter->n_exits)) {
                ptd_call_filter_clear(filter);
                return -ENOMEM;
        }
        for (unsigned node = 0; node < PTD_LONE_NODES; node++)
                filter->marks[node] =
                        graph->blocks[node].transfer != PTD_TRANSFER_NONE ? JUDGED | NOTABLE : JUDGED;
        return 0;
}

void ptd_call_filter_clear(ptd_call_filter *filter) {
        ptd_pages_free(filter->marks);
        ptd_pages_free(filter->first_exits);
        free(filter->exits);
        ptd_map_clear(&filter->lone);
        *filter = (ptd_call_filter){};
}

static bool ask(ptd_call_filter *filter, uint64_t address, uint64_t target, bool remember) {
        const ptd_code_range *range = ptd_code_view_find(&filter->view, address);
        ptd_map_entry *entry = NULL;
        bool leaves;

        if (!range->code)
                return false;
        if (target - range->start >= range->size)
                return true;

        if (remember)
                entry = ptd_map_ensure(&filter->lone, (uintptr_t) (range->code + (address - range->start)));
        if (entry && entry->number != 0)
                return entry->number == LEAVES;

        leaves = filter->leaves_function(range->file, address - range->bias, target - range->bias,
                                         filter->userdata);
        if (entry)
                entry->number = leaves ? LEAVES : STAYS;
        return leaves;
}

bool ptd_call_filter_leaves(ptd_call_filter *filter, uint32_t block, uint64_t bias, uint64_t target) {
        const ptd_block *b = &filter->graph->blocks[block];
        uint64_t address = bias + b->offset + b->size - ptd_block_last_length(b);

        if (!filter->leaves_function)
                return false;
        if (block < PTD_LONE_NODES)
                return ask(filter, address, target, true);

        if (!(filter->marks[block] & (STAYS | LEAVES)))
                filter->marks[block] |= ask(filter, address, target, false) ? LEAVES : STAYS;
        return filter->marks[block] & LEAVES;
}

static bool is_plain(ptd_call_filter *filter, uint32_t block, uint64_t bias) {
        const ptd_block *b = &filter->graph->blocks[block];

        if (b->transfer == PTD_TRANSFER_JUMP || b->transfer == PTD_TRANSFER_BRANCH)
                return !ptd_call_filter_leaves(filter, block, bias,
                                               bias + b->offset + b->size + b->displacement);
        return b->transfer == PTD_TRANSFER_NONE;
}

static void judge(ptd_call_filter *filter, uint32_t node, uint64_t bias) {
        const ptd_graph *graph = filter->graph;
        size_t first = filter->n_exits;

        filter->marks[node] |= JUDGED;
        for (uint32_t block = node, count = 0; count < graph->nodes[node].count;
             block = graph->blocks[block].successor) {
                const ptd_block *b = &graph->blocks[block];
                ptd_exit *exit;

                count += b->count;
                if (is_plain(filter, block, bias))
                        continue;

                filter->marks[node] |= NOTABLE;
                exit = PTD_APPEND(filter->exits, filter->n_exits);
                if (!exit)
                        return;
                *exit = (ptd_exit){
                        .offset = b->offset + b->size - ptd_block_last_length(b),
                        .displacement = b->displacement,
                        .count = count,
                        .length = ptd_block_last_length(b),
                        .flow = ptd_transfer_flow(b->transfer, false),
                        .indirect = ptd_transfer_is_indirect(b->transfer),
                        .must_be_taken = b->transfer == PTD_TRANSFER_BRANCH,
                };
        }

        if (filter->n_exits - first > PTD_NODE_LIMIT_EXITS)
                filter->n_exits = first;
        if (filter->n_exits > first) {
                filter->exits[filter->n_exits - 1].is_last = true;
                filter->first_exits[node] = first;
        }
}

/* A bit for each of at most 64 steps that is notable. Most are plain, and are dropped without a branch for
 * each. */
static uint64_t find_notable(ptd_call_filter *filter, const ptd_path_step *steps, size_t n_steps) {
        const uint8_t *marks = filter->marks;
        unsigned common = JUDGED;
        uint64_t bits = 0;

#pragma GCC unroll 4
        for (size_t i = 0; i < n_steps; i++) {
                unsigned mark = marks[steps[i].node];

                common &= mark;
                bits |= (uint64_t) (mark & NOTABLE) << i;
        }

        for (size_t i = 0; !common && i < n_steps; i++) {
                if (!(marks[steps[i].node] & JUDGED))
                        judge(filter, steps[i].node, steps[i].bias);
                bits |= (uint64_t) (marks[steps[i].node] & NOTABLE) << i;
        }
        return bits;
}

/* What the emitter needs is fetched here, where no branch depends on it and the cache misses overlap. */
size_t ptd_call_filter_apply(ptd_call_filter *filter, const ptd_path_step *steps, size_t n_steps,
                             ptd_notable_step *ret) {
        const ptd_block *blocks = filter->graph->blocks;
        ptd_notable_step *out = ret;

        for (size_t first = 0; first < n_steps; first += 64)
                for (uint64_t bits = find_notable(filter, steps + first, PTD_MIN(n_steps - first, 64));
                     bits != 0; bits &= bits - 1) {
                        const ptd_path_step *step = steps + first + __builtin_ctzll(bits);

                        *out = (ptd_notable_step){
                                .step = step - steps,
                                .first_exit = filter->first_exits[step->node],
                                .next_address = step[1].bias + blocks[step[1].node].offset,
                        };
                        __builtin_prefetch(filter->exits + (out++)->first_exit);
                }
        return out - ret;
}
