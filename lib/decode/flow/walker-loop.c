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

/* For a way that is no link. Returns the node's kind, or 0 if it is for the slow code. */
static PTD_ALWAYS_INLINE unsigned take_node(stride *s, int32_t way) {
        const ptd_node *node = PTD_LINK_ITEM(s->nodes, s->node);
        unsigned kind = ptd_node_kind_of(node);

        if (kind == PTD_NODE_RETURN) {
                if (!take_return(s, node))
                        return 0;
        } else if (kind == PTD_NODE_BRANCH) {
                if (PTD_UNLIKELY(way == 0 || !ptd_decision_is_bit(*s->decision)))
                        return 0;
                push_call(s, node);
                s->node = way & ~PTD_LINK_STOP;
        } else if (PTD_UNLIKELY(kind != PTD_NODE_INDIRECT) || !take_indirect(s, node)) {
                return 0;
        }
        s->decision++;
        s->position += node->count;
        return kind;
}

static PTD_ALWAYS_INLINE void take_link(stride *s, int32_t way) {
        s->decision++;
        s->position += PTD_LINK_ITEM(s->nodes, s->node)->count;
        s->node = (uint32_t) way;
}

/* Takes links, and returns the way that is none. */
static PTD_ALWAYS_INLINE int32_t take_links(stride *s, const ptd_link_ways *ways) {
        int32_t way;

        while ((way = ptd_link_read(ways, *s->decision, s->node)) > 0)
                take_link(s, way);
        return way;
}

static PTD_ALWAYS_INLINE stride begin_stride(const ptd_walker_state *w) {
        ptd_walker *walker = w->walker;

        return (stride){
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
}

static PTD_ALWAYS_INLINE void end_stride(ptd_walker_state *w, const stride *s) {
        ptd_walker *walker = w->walker;

        w->run->decision = s->decision - walker->parsed->decisions;
        w->run->target = s->target - walker->parsed->targets;
        w->path->position = s->position;
        w->place.bias = s->bias;
        w->place.node = s->node >> PTD_LINK_SHIFT;
        walker->returns->top = s->top;
        walker->returns->depth = s->top - s->bottom;
}

/* Each loop is in a function of its own, so that it has all registers. */
static PTD_NOINLINE void count_nodes(ptd_walker_state *w) {
        const ptd_link_ways *ways = &w->walker->graph->ways;
        stride s = begin_stride(w);

        while (take_node(&s, take_links(&s, ways)))
                ;
        end_stride(w, &s);
}

static PTD_NOINLINE void keep_nodes(ptd_walker_state *w) {
        const ptd_link_ways *ways = &w->walker->graph->ways;
        ptd_path_step *out = w->path->steps + w->path->n_steps;
        uint32_t first_decision = w->run->decision;
        stride s = begin_stride(w);
        int32_t way;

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
        end_stride(w, &s);
        ptd_path_place_ticks(w->path, w->run->decision, w->run->decision - first_decision);
}

/* A short TNT packet for up to six decisions. It reads eight. */
static PTD_ALWAYS_INLINE uint8_t short_tnt(const uint8_t *decisions, size_t count) {
        uint64_t bytes;

        memcpy(&bytes, decisions, sizeof(bytes));
        bytes = (bytes & UINT64_C(0x0101010101010101)) * UINT64_C(0x8040201008040201);
        return (bytes >> 56 | 0x100) >> (8 - count) << 1;
}

static PTD_ALWAYS_INLINE uint8_t *write_bits(uint8_t *out, const uint8_t *decisions, size_t count) {
        for (; count > PTD_SHORT_TNT_BITS; count -= PTD_SHORT_TNT_BITS, decisions += PTD_SHORT_TNT_BITS)
                *out++ = short_tnt(decisions, PTD_SHORT_TNT_BITS);
        *out = short_tnt(decisions, count);
        return out + (count > 0);
}

static PTD_NOINLINE void transcribe_nodes(ptd_walker_state *w, ptd_passage *ret) {
        const ptd_link_ways *ways = &w->walker->graph->ways;
        const ptd_block *blocks = w->walker->graph->blocks;
        bool in_one_mapping = w->path->interest.transcribing == PTD_TRANSCRIBE_EACH_MAPPING;
        stride s = begin_stride(w);
        const uint8_t *unwritten = s.decision;
        uint8_t *out = ret->packets;
        uint64_t last_ip = 0;
        unsigned kind;

        while ((kind = take_node(&s, take_links(&s, ways)))) {
                const ptd_block *next = &blocks[s.node >> PTD_LINK_SHIFT];
                uint64_t ip;

                if (kind == PTD_NODE_BRANCH)
                        continue;
                ip = kind == PTD_NODE_INDIRECT ? s.target[-1] : s.bias + next->offset;
                out = write_bits(out, unwritten, s.decision - 1 - unwritten);
                out += ptd_packet_write_ip(out, PTD_OPCODE_TIP, ip, PTD_EXCHANGE(last_ip, ip));
                unwritten = s.decision;
                if (in_one_mapping &&
                    (s.bias != w->place.bias || next->region != blocks[w->place.node].region))
                        break;
        }
        ret->size_bytes = write_bits(out, unwritten, s.decision - unwritten) - ret->packets;
        ret->last_ip = last_ip;
        end_stride(w, &s);
}

/* A passage ends before the next tick, and before the last decision of its run. */
static int write_passage(ptd_walker_state *w) {
        ptd_segment_path *path = w->path;
        ptd_passage *passage = ptd_path_reserve_passage(path);
        uint64_t address = ptd_node_ref_address(w->walker->graph, w->place);
        uint32_t first = w->run->decision,
                 end = PTD_MIN(first + PTD_PASSAGE_LIMIT_DECISIONS, w->run->stretch->end_decision - 1);
        uint8_t *decisions = w->walker->parsed->decisions, hidden;

        if (!passage)
                return -ENOMEM;
        ptd_path_place_ticks(path, first, 0);
        if (path->tick < path->end_tick)
                end = PTD_MIN(end, path->tick->decision);
        if (end == first)
                return 0;

        hidden = PTD_EXCHANGE(decisions[end], PTD_DECISION_END);
        transcribe_nodes(w, passage);
        decisions[end] = hidden;
        if (w->run->decision > first) {
                path->steps[path->n_steps++] = (ptd_path_step){ address, PTD_MERGED_NODE, path->position };
                path->n_passage_words += ptd_passage_words(passage->size_bytes);
        }
        return 0;
}

int ptd_walker_hurry(ptd_walker_state *w) {
        int r = ptd_path_reserve(w->path, PTD_WALKER_BATCH_DECISIONS);

        if (r == 0 && w->path->interest.transcribing != PTD_TRANSCRIBE_NOTHING)
                r = w->has_stepped ? write_passage(w) : 0;
        else if (r == 0 && w->path->keep)
                keep_nodes(w);
        else if (r == 0 && !w->walker->counts_prompt)
                count_nodes(w);
        return r;
}
