#include "lib/decode/flow/walker-loop.h"

const ptd_node_ref *ptd_walker_look_up(ptd_walker *walker, uint64_t address) {
        ptd_cached_target *cached = ptd_walker_cached_target(walker, address, walker->view->tag);

        if (cached->address != address || cached->place.tag != walker->view->tag) {
                const ptd_code_range *range = ptd_code_view_find(walker->view, address);
                uint32_t node = range->code ? ptd_graph_find(walker->builder, range, address) : PTD_NO_NODE;

                if (node == PTD_NO_NODE)
                        return NULL;
                *cached = (ptd_cached_target){ address, { range->bias, node, walker->view->tag } };
        }
        return &cached->place;
}

/* What the loop keeps in registers. */
typedef struct stride {
        uint8_t *decision;
        const uint64_t *target;
        uint64_t position, bias;
        uint64_t node; /* as a link */
        uint32_t tag;
        unsigned top, bottom; /* of the returns */
        ptd_walker *walker;
        ptd_node_ref *calls;
        const ptd_node *nodes;
} stride;

static PTD_ALWAYS_INLINE void push_call(stride *s, const ptd_node *node) {
        s->calls[s->top++ % PTD_RETURN_STACK_DEPTH] = (ptd_node_ref){ s->bias, node->returns_to, s->tag };
        if (PTD_UNLIKELY(s->top - s->bottom > PTD_RETURN_STACK_DEPTH))
                s->bottom++;
}

static PTD_ALWAYS_INLINE const ptd_node_ref *find_target(const stride *s) {
        const ptd_cached_target *cached = ptd_walker_cached_target(s->walker, *s->target, s->tag);

        return PTD_LIKELY(cached->address == *s->target && cached->place.tag == s->tag) ? &cached->place
                                                                                        : NULL;
}

static PTD_ALWAYS_INLINE void go_to(stride *s, const ptd_node_ref *place) {
        s->bias = place->bias;
        s->node = place->node << PTD_LINK_SHIFT;
}

static PTD_ALWAYS_INLINE bool take_indirect(stride *s, const ptd_node *node) {
        const ptd_node_ref *place;

        if (!ptd_walker_has_target(s->walker, s->decision) || !(place = find_target(s)))
                return false;
        if (node->returns_to != PTD_NO_NODE)
                push_call(s, node);
        s->target++;
        go_to(s, place);
        return true;
}

static PTD_ALWAYS_INLINE bool take_return(stride *s, const ptd_node *node) {
        const ptd_node_ref *place = &s->calls[(s->top - 1) % PTD_RETURN_STACK_DEPTH], *target = NULL;

        if (PTD_UNLIKELY((*s->decision & PTD_DECISION_MASK) != PTD_DECISION_TAKEN) &&
            (*s->decision != PTD_DECISION_TARGET || !(target = find_target(s))))
                return false;

        if (node->returns_to != PTD_NO_NODE) {
                s->bottom += s->top - s->bottom == PTD_RETURN_STACK_DEPTH;
                s->node = node->returns_to << PTD_LINK_SHIFT;
        } else if (PTD_LIKELY(s->top != s->bottom && place->tag == s->tag)) {
                s->top--;
                go_to(s, place);
        } else {
                return false;
        }
        if (PTD_UNLIKELY(target)) {
                s->target++;
                go_to(s, target);
        }
        return true;
}

/* For a way that is no link. False if the node is for the slow code. */
static PTD_ALWAYS_INLINE bool take_node(stride *s, int32_t way) {
        const ptd_node *node = PTD_LINK_ITEM(s->nodes, s->node);
        unsigned kind = ptd_node_kind_of(node);

        if (kind == PTD_NODE_RETURN) {
                if (!take_return(s, node))
                        return false;
        } else if (kind == PTD_NODE_BRANCH) {
                if (PTD_UNLIKELY(way == 0 || !ptd_decision_is_bit(*s->decision)))
                        return false;
                push_call(s, node);
                s->node = way & ~PTD_LINK_STOP;
        } else if (PTD_UNLIKELY(kind != PTD_NODE_INDIRECT) || !take_indirect(s, node)) {
                return false;
        }
        s->decision++;
        s->position += node->count;
        return true;
}

static PTD_ALWAYS_INLINE void take_link(stride *s, int32_t way) {
        s->decision++;
        s->position += PTD_LINK_ITEM(s->nodes, s->node)->count;
        s->node = (uint32_t) way;
}

static PTD_ALWAYS_INLINE void take_nodes(ptd_walker_state *w, bool keep) {
        ptd_walker *walker = w->walker;
        const ptd_link_ways *ways = &walker->graph->ways;
        ptd_path_step *out = keep ? w->path->steps + w->path->n_steps : NULL;
        stride s = {
                .decision = walker->parsed->decisions + w->run->decision,
                .target = walker->parsed->targets + w->run->target,
                .position = w->path->position,
                .bias = w->place.bias,
                .node = w->place.node << PTD_LINK_SHIFT,
                .tag = w->place.tag,
                .top = walker->returns->top,
                .bottom = walker->returns->top - walker->returns->depth,
                .walker = walker,
                .calls = walker->returns->places,
                .nodes = walker->graph->nodes,
        };
        int32_t way;

        if (keep) {
                for (const ptd_path_step *end = out + PTD_WALKER_BATCH_DECISIONS; out < end; out++) {
                        out->bias = s.bias;
                        out->node = s.node >> PTD_LINK_SHIFT;
                        if (PTD_LIKELY((way = ptd_link_read(ways, *s.decision, s.node)) > 0))
                                take_link(&s, way);
                        else if (!take_node(&s, way))
                                break;
                        out->end = s.position;
                }
                w->path->n_steps = out - w->path->steps;
        } else {
                do
                        while ((way = ptd_link_read(ways, *s.decision, s.node)) > 0)
                                take_link(&s, way);
                while (take_node(&s, way));
        }

        w->run->decision = s.decision - walker->parsed->decisions;
        w->run->target = s.target - walker->parsed->targets;
        w->path->position = s.position;
        w->place.bias = s.bias;
        w->place.node = s.node >> PTD_LINK_SHIFT;
        walker->returns->top = s.top;
        walker->returns->depth = s.top - s.bottom;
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
