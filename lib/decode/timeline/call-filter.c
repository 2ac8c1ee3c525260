#include "lib/decode/timeline/call-filter.h"

enum {
        NOTABLE = 1, /* the node has an exit */
        JUDGED = 2,
        STAYS = 4, /* the jump or branch that ends its first block stays in the function */
        LEAVES = 8,
};

int ptd_sieve_prepare(ptd_sieve *sieve, const ptd_graph *graph, const ptd_spaces *spaces,
                      const ptd_scan_options *options) {
        if (sieve->marks && sieve->leaves_function == options->leaves_function &&
            sieve->userdata == options->function_userdata)
                return 0;

        ptd_sieve_clear(sieve);
        sieve->graph = graph;
        sieve->view.spaces = spaces;
        sieve->leaves_function = options->leaves_function;
        sieve->userdata = options->function_userdata;
        sieve->marks = calloc(graph->capacity, 1);
        sieve->first_exits = calloc(graph->capacity, sizeof(*sieve->first_exits));
        /* The first exit is never used, since its number is PTD_NO_EXITS. */
        if (!sieve->marks || !sieve->first_exits || !PTD_APPEND(sieve->exits, sieve->n_exits)) {
                ptd_sieve_clear(sieve);
                return -ENOMEM;
        }
        for (unsigned node = 0; node < PTD_LONE_NODES; node++)
                sieve->marks[node] =
                        graph->blocks[node].transfer != PTD_TRANSFER_NONE ? JUDGED | NOTABLE : JUDGED;
        return 0;
}

void ptd_sieve_clear(ptd_sieve *sieve) {
        free(sieve->marks);
        free(sieve->first_exits);
        free(sieve->exits);
        ptd_map_clear(&sieve->lone);
        *sieve = (ptd_sieve){};
}

static bool ask(ptd_sieve *sieve, uint64_t address, uint64_t target, bool remember) {
        const ptd_window *window = ptd_view_find(&sieve->view, address);
        ptd_map_entry *entry = NULL;
        bool leaves;

        if (!window->code)
                return false;
        if (target - window->start >= window->size)
                return true;

        if (remember)
                entry = ptd_map_ensure(&sieve->lone, (uintptr_t) (window->code + (address - window->start)));
        if (entry && entry->number != 0)
                return entry->number == LEAVES;

        leaves = sieve->leaves_function(window->file, address - window->bias, target - window->bias,
                                        sieve->userdata);
        if (entry)
                entry->number = leaves ? LEAVES : STAYS;
        return leaves;
}

bool ptd_sieve_leaves(ptd_sieve *sieve, uint32_t block, uint64_t bias, uint64_t target) {
        const ptd_block *b = &sieve->graph->blocks[block];
        uint64_t address = bias + b->offset + b->size - ptd_block_last_length(b);

        if (!sieve->leaves_function)
                return false;
        if (block < PTD_LONE_NODES)
                return ask(sieve, address, target, true);

        if (!(sieve->marks[block] & (STAYS | LEAVES)))
                sieve->marks[block] |= ask(sieve, address, target, false) ? LEAVES : STAYS;
        return sieve->marks[block] & LEAVES;
}

static bool is_plain(ptd_sieve *sieve, uint32_t block, uint64_t bias) {
        const ptd_block *b = &sieve->graph->blocks[block];

        if (b->transfer == PTD_TRANSFER_JUMP || b->transfer == PTD_TRANSFER_BRANCH)
                return !ptd_sieve_leaves(sieve, block, bias, bias + b->offset + b->size + b->displacement);
        return b->transfer == PTD_TRANSFER_NONE;
}

static void judge(ptd_sieve *sieve, uint32_t node, uint64_t bias) {
        const ptd_graph *graph = sieve->graph;
        size_t first = sieve->n_exits;

        sieve->marks[node] |= JUDGED;
        for (uint32_t block = node, count = 0; count < graph->nodes[node].count;
             block = graph->blocks[block].successor) {
                const ptd_block *b = &graph->blocks[block];
                ptd_exit *exit;

                count += b->count;
                if (is_plain(sieve, block, bias))
                        continue;

                sieve->marks[node] |= NOTABLE;
                exit = PTD_APPEND(sieve->exits, sieve->n_exits);
                if (!exit)
                        return;
                *exit = (ptd_exit){
                        .offset = b->offset + b->size - ptd_block_last_length(b),
                        .displacement = b->displacement,
                        .count = count,
                        .length = ptd_block_last_length(b),
                        .flow = ptd_transfer_flow(b->transfer, false),
                        .indirect = ptd_transfer_is_indirect(b->transfer),
                        .must_be_taken =
                                b->transfer == PTD_TRANSFER_JUMP || b->transfer == PTD_TRANSFER_BRANCH,
                };
        }

        if (sieve->n_exits - first > PTD_NODE_LIMIT_EXITS)
                sieve->n_exits = first;
        if (sieve->n_exits > first) {
                sieve->exits[sieve->n_exits - 1].is_last = true;
                sieve->first_exits[node] = first;
        }
}

/* Most steps are plain, and are dropped without a branch for each. */
size_t ptd_sieve_sift(ptd_sieve *sieve, const ptd_step *steps, size_t n_steps, ptd_sifted *ret) {
        const uint8_t *marks = sieve->marks;
        size_t count = 0;

#pragma GCC unroll 4
        for (size_t i = 0; i < n_steps; i++) {
                unsigned mark = marks[steps[i].node];

                if (PTD_UNLIKELY(!(mark & JUDGED))) {
                        judge(sieve, steps[i].node, steps[i].bias);
                        mark = marks[steps[i].node];
                }
                ret[count].step = i;
                count += mark & NOTABLE;
        }

        for (size_t i = 0; i < count; i++)
                ret[i].first_exit = sieve->first_exits[steps[ret[i].step].node];
        return count;
}
