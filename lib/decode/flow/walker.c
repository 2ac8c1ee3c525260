#include "lib/decode/flow/walker.h"

#include "lib/decode/flow/walker-calls.h"

enum {
        GO_ON = 0,
        FINISHED = 1,
};

static void jump_to_address(ptd_walker_state *w, uint64_t address) {
        w->run->address = address;
        w->place.node = PTD_NO_NODE;
}

static uint64_t current_address(const ptd_walker_state *w) {
        return w->place.node == PTD_NO_NODE ? w->run->address
                                            : ptd_node_ref_address(w->walker->graph, w->place);
}

static int find_place(ptd_walker_state *w) {
        const ptd_node_ref *place = ptd_walker_look_up(w->walker, w->run->address);
        const ptd_code_range *range;

        if (place) {
                w->place = *place;
                return GO_ON;
        }
        range = ptd_code_view_find(w->walker->view, w->run->address);
        if (range->ambiguous || range->code)
                return -EAGAIN;
        ptd_run_fail(w->run, PTD_FAULT_MISSING_CODE, w->run->address, range->cause);
        return FINISHED;
}

/* Makes the current place a node with instructions. */
static int reach_code(ptd_walker_state *w) {
        const ptd_graph *graph = w->walker->graph;

        for (;;) {
                if (w->place.node == PTD_NO_NODE) {
                        int r = find_place(w);

                        if (r != GO_ON)
                                return r;
                }

                switch (ptd_node_kind_of(&graph->nodes[w->place.node])) {
                case PTD_NODE_UNBUILT:
                        ptd_graph_build(w->walker->builder, w->place.node);
                        break;
                case PTD_NODE_OUTSIDE:
                        jump_to_address(w, ptd_node_ref_address(graph, w->place));
                        break;
                case PTD_NODE_UNKNOWN:
                        return -EAGAIN;
                default:
                        return GO_ON;
                }
        }
}

/* Only libipt's engine counts closely enough to apply the guards. */
static bool nears_guards(ptd_walker_state *w) {
        const ptd_guards *guards = w->walker->guards;

        if (w->due_decision != w->run->decision) {
                w->due_decision = w->run->decision;
                w->due_position = w->path->position;
        } else if (w->path->spare_steps-- == 0)
                return true;
        return w->path->position - w->due_position + PTD_WALKER_GUARD_MARGIN >=
               PTD_MIN(guards->loop_threshold, guards->run_limit);
}

static int take_return(ptd_walker_state *w) {
        ptd_walker *walker = w->walker;
        const ptd_block *last;
        ptd_node_ref place;

        if (walker->returns->depth == 0) {
                last = ptd_graph_last_block(walker->graph, w->place.node);
                ptd_run_lose_return(w->run,
                                    w->place.bias + last->offset + last->size - ptd_block_last_length(last));
                return FINISHED;
        }

        place = ptd_returns_pop(walker->returns);
        if (place.tag == w->place.tag)
                w->place = place;
        else /* Another process or section made the call, and all that carries over is the address. */
                jump_to_address(w, ptd_node_ref_address(walker->graph, place));
        return GO_ON;
}

/* Takes one node, whatever it needs. A decision is still due. */
static int step(ptd_walker_state *w) {
        ptd_walker *walker = w->walker;
        const ptd_node *node = &walker->graph->nodes[w->place.node];
        unsigned decision;
        int r;

        if (nears_guards(w))
                return -EAGAIN;
        r = ptd_path_add(w->path, w->place.bias, w->place.node, node->count);
        if (r < 0)
                return r;
        w->has_stepped = true;
        if (node->returns_to != PTD_NO_NODE)
                ptd_returns_push(walker->returns,
                                 (ptd_node_ref){ w->place.bias, node->returns_to, w->place.tag });
        if (node->kind == PTD_NODE_DIRECT) {
                w->place.node = ptd_node_next(node, false);
                return GO_ON;
        }

        if (node->kind == PTD_NODE_INDIRECT)
                ptd_deferral_meet(walker->deferral, walker->parsed->decisions, w->run->decision);
        decision = walker->parsed->decisions[w->run->decision] & PTD_DECISION_MASK;
        ptd_path_place_ticks(w->path, ++w->run->decision, 1);

        if (node->kind == PTD_NODE_BRANCH && decision != PTD_DECISION_TARGET) {
                w->place.node = ptd_walker_follow_link(walker, w->place.node, decision);
                return w->place.node != PTD_NO_NODE ? GO_ON : -EAGAIN;
        }
        if (node->kind == PTD_NODE_RETURN && decision == PTD_DECISION_TAKEN)
                return take_return(w);
        if (node->kind != PTD_NODE_BRANCH && decision == PTD_DECISION_TARGET) {
                if (node->kind == PTD_NODE_RETURN)
                        ptd_returns_drop(walker->returns);
                jump_to_address(w, walker->parsed->targets[w->run->target++]);
                return GO_ON;
        }
        return -EAGAIN;
}

/* Erratum SKD022: libipt takes an interrupt at a VM entry for the entry itself. */
static bool is_vm_entry(ptd_code_view *view, uint64_t address) {
        const ptd_code_range *range = ptd_code_view_find(view, address);
        uint64_t at = address - range->start;
        ptd_insn instruction;

        return range->ambiguous ||
               (range->code && ptd_insn_read(range->code + at, range->size - at, &instruction) &&
                instruction.transfer == PTD_TRANSFER_FAR_RETURN);
}

static bool ends_at_address(const ptd_stretch *stretch) {
        return stretch->end == PTD_ENDS_AT_ADDRESS || stretch->end == PTD_ENDS_DIVERTED ||
               stretch->end == PTD_ENDS_INTERRUPTED;
}

/* How many of a block's instructions come before an address: all, if it is not among them. */
static unsigned count_before(const ptd_block *block, uint64_t start, uint64_t address) {
        unsigned count = 0;

        for (uint64_t lengths = block->lengths; count < block->count && start != address; count++) {
                start += lengths & 15;
                lengths >>= 4;
        }
        return count;
}

/* Takes one block after the last decision, on the way to where the stretch ends. */
static int step_to_end(ptd_walker_state *w) {
        const ptd_stretch *stretch = w->run->stretch;
        const ptd_graph *graph = w->walker->graph;
        const ptd_block *block = &graph->blocks[w->place.node];
        uint64_t start = w->place.bias + block->offset, end = start + block->size;
        unsigned count = block->count;
        int r;

        if (ends_at_address(stretch))
                count = count_before(block, start, stretch->end_address);
        if (nears_guards(w) || (block->loads_cr3 && stretch->end == PTD_ENDS_FAR_BRANCH))
                return -EAGAIN;
        r = ptd_path_add(w->path, w->place.bias, w->place.node, count);
        if (r < 0)
                return r;

        if (count < block->count ||
            (stretch->end == PTD_ENDS_FAR_BRANCH && ptd_transfer_is_far(block->transfer)) ||
            (stretch->end == PTD_ENDS_FILTERED && block->transfer != PTD_TRANSFER_NONE &&
             (ptd_transfer_decides(block->transfer) || end + block->displacement == stretch->end_address))) {
                w->run->address = stretch->end_address;
                return FINISHED;
        }
        if (ptd_transfer_decides(block->transfer))
                return -EAGAIN;

        if (ptd_block_pushes_return(block))
                ptd_returns_push(w->walker->returns,
                                 (ptd_node_ref){ w->place.bias, graph->nodes[w->place.node].returns_to,
                                                 w->place.tag });
        w->place.node = block->successor;
        return GO_ON;
}

static int follow_decisions(ptd_walker_state *w) {
        while (w->run->decision < w->run->stretch->end_decision) {
                int r = reach_code(w) ?: ptd_walker_hurry(w);

                if (r == GO_ON && w->run->decision < w->run->stretch->end_decision)
                        r = reach_code(w) ?: step(w);
                if (r != GO_ON)
                        return r;
        }
        return GO_ON;
}

/* Pairs calls up to a node that has to be a true step. */
static int pair_calls(ptd_walker_state *w) {
        int r;

        do
                r = reach_code(w) ?: ptd_walker_pair_calls(w);
        while (r == PTD_PAIRING_GOES_ON);
        return r;
}

/* follow_decisions(), for a path whose calls are paired. Its last step must be a true one. */
static int follow_calls(ptd_walker_state *w) {
        int r = GO_ON;

        while (r == GO_ON && w->run->decision < w->run->stretch->end_decision) {
                r = reach_code(w) ?: step(w);
                if (r != GO_ON || w->run->decision == w->run->stretch->end_decision)
                        break;
                r = pair_calls(w);
                ptd_walker_stop_pairing(w);
        }
        return r;
}

static int follow_to_end(ptd_walker_state *w) {
        const ptd_stretch *stretch = w->run->stretch;
        int r = GO_ON;

        if (stretch->end == PTD_ENDS_INTERRUPTED && is_vm_entry(w->walker->view, stretch->end_address))
                return -EAGAIN;

        while (r == GO_ON) {
                w->run->address = current_address(w);
                if (stretch->end == PTD_ENDS_OPEN ||
                    (ends_at_address(stretch) && w->run->address == stretch->end_address))
                        break;
                r = reach_code(w);
                if (r == GO_ON)
                        r = step_to_end(w);
        }
        return r;
}

int ptd_walker_run(ptd_walker *walker, ptd_run *run, ptd_segment_path *path) {
        ptd_walker_state w = { .walker = walker, .run = run, .path = path, .due_decision = UINT32_MAX };
        int r = path->interest.leaps ? follow_calls(&w) : follow_decisions(&w);

        if (r == GO_ON)
                r = follow_to_end(&w);
        /* A merged step can lead to code that is missing, but must not be the last. */
        if (r == FINISHED && w.has_stepped && path->keep &&
            path->steps[path->n_steps - 1].node == PTD_MERGED_NODE)
                return -EAGAIN;
        return r < 0 ? r : 0;
}
