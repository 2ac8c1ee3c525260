#include "lib/decode/flow/walker-loop.h"

/* What the loop keeps in registers. */
typedef struct stride {
        uint8_t *decision;
        const uint64_t *target;
        uint64_t position, bias, node;
        uint32_t tag;
        ptd_walker *walker;
        ptd_returns *returns;
        const ptd_node *nodes;
} stride;

static PTD_ALWAYS_INLINE void push_call(const stride *s, const ptd_node *node) {
        ptd_returns_push(s->returns, (ptd_node_ref){ s->bias, node->returns_to, s->tag });
}

static PTD_ALWAYS_INLINE bool take_target(stride *s, const ptd_node *node, bool is_return) {
        const ptd_cached_target *cached = ptd_walker_cached_target(s->walker, *s->target, s->tag);

        if (PTD_UNLIKELY(cached->address != *s->target || cached->place.tag != s->tag))
                return false;
        if (node->returns_to != PTD_NO_NODE)
                push_call(s, node);
        if (is_return)
                ptd_returns_drop(s->returns);
        s->target++;
        s->bias = cached->place.bias;
        s->node = cached->place.node;
        return true;
}

static PTD_ALWAYS_INLINE bool take_return(stride *s, const ptd_node *node, unsigned decision) {
        ptd_node_ref call;

        if (PTD_UNLIKELY(decision != PTD_DECISION_TAKEN))
                return decision == PTD_DECISION_TARGET && take_target(s, node, true);
        if (node->returns_to != PTD_NO_NODE) {
                s->returns->depth -= s->returns->depth == PTD_RETURN_STACK_DEPTH;
                s->node = node->returns_to;
                return true;
        }
        call = *ptd_returns_top(s->returns);
        if (PTD_UNLIKELY(s->returns->depth == 0 || call.tag != s->tag))
                return false;
        s->returns->top--;
        s->returns->depth--;
        s->bias = call.bias;
        s->node = call.node;
        return true;
}

/* False if that is for the slow way. */
static PTD_ALWAYS_INLINE bool take_node(stride *s) {
        const ptd_node *node = &s->nodes[s->node];
        unsigned kind = ptd_node_kind_of(node), decision = *s->decision & PTD_DECISION_MASK;

        if (kind == PTD_NODE_BRANCH) {
                uint32_t next =
                        __atomic_load_n(&node->next[decision & PTD_DECISION_TAKEN], __ATOMIC_ACQUIRE);

                if (PTD_UNLIKELY(decision >= PTD_DECISION_TARGET || next == PTD_NO_NODE))
                        return false;
                if (PTD_LIKELY(node->returns_to != PTD_NO_NODE))
                        push_call(s, node);
                s->node = next;
        } else if (kind == PTD_NODE_RETURN) {
                if (!take_return(s, node, decision))
                        return false;
        } else if (PTD_UNLIKELY(kind != PTD_NODE_INDIRECT) ||
                   !ptd_walker_has_target(s->walker, s->decision) || !take_target(s, node, false)) {
                return false;
        }
        s->decision++;
        s->position += node->count;
        return true;
}

static PTD_ALWAYS_INLINE bool take_hop(stride *s, const ptd_hops *hops) {
        unsigned decision = *s->decision;
        uint32_t hop = ptd_walker_hop(hops, s->node, decision);

        if (hop == PTD_NO_NODE || PTD_UNLIKELY(!ptd_decision_is_bit(decision)))
                return false;
        s->decision++;
        s->position += s->nodes[s->node].count;
        s->node = hop;
        return true;
}

static PTD_ALWAYS_INLINE void take_nodes(ptd_walker_state *w, bool keep) {
        ptd_walker *walker = w->walker;
        const ptd_hops *hops = walker->graph->hops;
        ptd_path_step *out = keep ? w->path->steps + w->path->n_steps : NULL;
        stride s = {
                .decision = walker->parsed->decisions + w->run->decision,
                .target = walker->parsed->targets + w->run->target,
                .position = w->path->position,
                .bias = w->place.bias,
                .node = w->place.node,
                .tag = w->place.tag,
                .walker = walker,
                .returns = walker->returns,
                .nodes = walker->graph->nodes,
        };

        if (keep) {
                for (const ptd_path_step *end = out + PTD_WALKER_BATCH_DECISIONS; out < end; out++) {
                        out->bias = s.bias;
                        out->node = s.node;
                        if (!PTD_LIKELY(take_hop(&s, hops)) && !take_node(&s))
                                break;
                        out->end = s.position;
                }
                w->path->n_steps = out - w->path->steps;
        } else {
                do
                        while (PTD_LIKELY(take_hop(&s, hops)))
                                continue;
                while (take_node(&s));
        }

        w->run->decision = s.decision - walker->parsed->decisions;
        w->run->target = s.target - walker->parsed->targets;
        w->path->position = s.position;
        w->place.bias = s.bias;
        w->place.node = s.node;
}

/* Each in a function of its own, so that the loop has all registers. */
static PTD_NOINLINE void count_nodes(ptd_walker_state *w) {
        take_nodes(w, false);
}

static PTD_NOINLINE void keep_nodes(ptd_walker_state *w) {
        uint32_t first_decision = w->run->decision;

        take_nodes(w, true);
        ptd_path_place_ticks(w->path, w->run->decision, w->run->decision - first_decision);
}

int ptd_walker_hurry(ptd_walker_state *w) {
        int r = ptd_path_reserve(w->path, PTD_WALKER_BATCH_DECISIONS);

        if (r == 0 && w->path->keep)
                keep_nodes(w);
        else if (r == 0 && !w->walker->counts_prompt)
                count_nodes(w);
        return r;
}
