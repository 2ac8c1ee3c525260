#include "lib/decode/sieve.h"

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
        if (!sieve->marks)
                return -ENOMEM;
        memset(sieve->marks, PTD_SIEVE_NOTABLE, PTD_LONE_NODES);
        return 0;
}

void ptd_sieve_clear(ptd_sieve *sieve) {
        free(sieve->marks);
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
                return entry->number == PTD_SIEVE_LEAVES;

        leaves = sieve->leaves_function(window->file, address - window->bias, target - window->bias,
                                        sieve->userdata);
        if (entry)
                entry->number = leaves ? PTD_SIEVE_LEAVES : PTD_SIEVE_STAYS;
        return leaves;
}

bool ptd_sieve_leaves(ptd_sieve *sieve, uint32_t block, uint64_t bias, uint64_t target) {
        const ptd_block *b = &sieve->graph->blocks[block];
        uint64_t address = bias + b->offset + b->size - ptd_block_last_length(b);

        if (!sieve->leaves_function)
                return false;
        if (block < PTD_LONE_NODES)
                return ask(sieve, address, target, true);

        if (!(sieve->marks[block] & (PTD_SIEVE_STAYS | PTD_SIEVE_LEAVES)))
                sieve->marks[block] |=
                        ask(sieve, address, target, false) ? PTD_SIEVE_LEAVES : PTD_SIEVE_STAYS;
        return sieve->marks[block] & PTD_SIEVE_LEAVES;
}

static bool is_plain(ptd_sieve *sieve, uint32_t block, uint64_t bias) {
        const ptd_block *b = &sieve->graph->blocks[block];

        if (b->transfer == PTD_TRANSFER_JUMP || b->transfer == PTD_TRANSFER_BRANCH)
                return !ptd_sieve_leaves(sieve, block, bias, bias + b->offset + b->size + b->displacement);
        return b->transfer == PTD_TRANSFER_NONE;
}

static void judge(ptd_sieve *sieve, uint32_t node, uint64_t bias) {
        const ptd_graph *graph = sieve->graph;
        uint32_t block = node;

        for (unsigned left = graph->nodes[node].count; left > 0; block = graph->blocks[block].successor) {
                if (!is_plain(sieve, block, bias)) {
                        sieve->marks[node] |= PTD_SIEVE_NOTABLE;
                        return;
                }
                left -= graph->blocks[block].count;
        }
        sieve->marks[node] |= PTD_SIEVE_PLAIN;
}

/* Most steps are plain, and are dropped without a branch for each. */
size_t ptd_sieve_sift(ptd_sieve *sieve, const ptd_step *step, const ptd_step *end, const ptd_step **ret) {
        const uint8_t *marks = sieve->marks;
        size_t count = 0;

        for (; step < end; step++) {
                if (PTD_UNLIKELY(!(marks[step->node] & (PTD_SIEVE_PLAIN | PTD_SIEVE_NOTABLE))))
                        judge(sieve, step->node, step->bias);
                ret[count] = step;
                count += !(marks[step->node] & PTD_SIEVE_PLAIN);
        }
        return count;
}
