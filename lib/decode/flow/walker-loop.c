#include "lib/decode/flow/walker-loop.h"

/* With fewer, as among CYC packets, stopping at each tick costs more than merging steps saves. */
#define MERGING_DECISIONS_PER_TICK 6
/* Is added to the node of a step that stands for a whole call, until the run ends. */
#define SKIPPED (UINT32_C(1) << 31)

#define ALWAYS_INLINE inline __attribute__((always_inline))

typedef enum keeping {
        KEEP_NOTHING,
        KEEP_ALL,
        KEEP_NOTABLE,    /* plain nodes that follow each other make one step */
        KEEP_OPEN_CALLS, /* and so does a call that returns */
} keeping;

/* What the loop keeps in registers. */
typedef struct stride {
        const ptd_node *nodes;
        const uint8_t *decision;
        const uint64_t *target;
        ptd_path_step *out;
        uint64_t position;
        ptd_node_ref place;
} stride;

static inline ptd_verdict verdict_of(const ptd_walker_state *w, uint32_t node) {
        return __atomic_load_n(&w->path->interest.verdicts[node], __ATOMIC_ACQUIRE);
}

static inline bool has_code(const ptd_node *node) {
        return ptd_node_kind_of(node) >= PTD_NODE_BRANCH && ptd_node_kind_of(node) <= PTD_NODE_DIRECT;
}

static inline void put_step(stride *s, uint32_t node, uint64_t end) {
        *s->out++ = (ptd_path_step){ .bias = s->place.bias, .node = node, .end = end };
}

/* Takes a node that ends in a branch and makes no call, if that needs no more than a link. Most of the time
 * goes here, where each node's number has to be loaded from the one before. */
static ALWAYS_INLINE bool take_branch(stride *s) {
        const ptd_node *node = &s->nodes[s->place.node];
        unsigned decision = *s->decision;
        const uint32_t *links = s->nodes->next + (decision & PTD_DECISION_TAKEN);
        uint32_t next;

        /* Keeps the compiler from moving this sum into that chain. */
        __asm__("" : "+r"(links));
        next = __atomic_load_n((const uint32_t *) ((const char *) links + s->place.node * sizeof(*node)),
                               __ATOMIC_ACQUIRE);
        if (PTD_UNLIKELY(!ptd_decision_is_bit(decision) || next == PTD_NO_NODE))
                return false;
        s->decision++;
        s->position += node->count;
        s->place.node = next;
        return true;
}

/* Makes one step of them. It starts at a plain node. */
static ALWAYS_INLINE void pass_plain_nodes(stride *s, const uint8_t *verdicts, const uint8_t *limit) {
        const uint8_t *first_decision = s->decision;
        uint32_t first = s->place.node, last = PTD_NO_NODE, node = first;

        while (PTD_LIKELY(s->decision < limit) && take_branch(s)) {
                last = PTD_EXCHANGE(node, s->place.node);
                if (__atomic_load_n(&verdicts[node], __ATOMIC_ACQUIRE) != PTD_VERDICT_PLAIN)
                        break;
        }

        if (PTD_UNLIKELY(last == PTD_NO_NODE))
                return;
        /* The run may end here, and then its last step must be a true one. */
        if (PTD_UNLIKELY(!has_code(&s->nodes[node])) && s->decision - first_decision > 1)
                put_step(s, PTD_EXCHANGE(first, last), s->position - s->nodes[last].count);
        put_step(s, first, s->position);
}

/* Where the next decision leads from a node. False if that is for the slow way to find out. */
static ALWAYS_INLINE bool decide(ptd_walker *walker, stride *s, const ptd_node *node, unsigned kind,
                                 ptd_node_ref *next) {
        unsigned decision = *s->decision & PTD_DECISION_MASK;

        if (kind == PTD_NODE_BRANCH) {
                next->node = __atomic_load_n(&node->next[decision & PTD_DECISION_TAKEN], __ATOMIC_ACQUIRE);
                return PTD_LIKELY(decision < PTD_DECISION_TARGET && next->node != PTD_NO_NODE);
        }
        if (decision == PTD_DECISION_TARGET && (kind == PTD_NODE_INDIRECT || kind == PTD_NODE_RETURN)) {
                const ptd_cached_target *cached = ptd_walker_cached_target(walker, *s->target, next->tag);

                if (PTD_UNLIKELY(cached->address != *s->target || cached->place.tag != next->tag))
                        return false;
                s->target++;
                next->bias = cached->place.bias;
                next->node = cached->place.node;
                return true;
        }
        if (PTD_UNLIKELY(kind != PTD_NODE_RETURN || decision != PTD_DECISION_TAKEN))
                return false;
        if (node->returns_to != PTD_NO_NODE) {
                next->node = node->returns_to;
                return true;
        }

        const ptd_node_ref *call =
                &walker->returns->places[(walker->returns->top - 1) % PTD_RETURN_STACK_DEPTH];

        next->bias = call->bias;
        next->node = call->node;
        return PTD_LIKELY(walker->returns->depth > 0 && call->tag == next->tag);
}

/* For a node whose step is the last of n_steps, before its call is pushed. */
static inline void note_node(ptd_walker_state *w, uint32_t node, bool calls, uint32_t n_steps) {
        ptd_verdict verdict = verdict_of(w, node);

        if (PTD_UNLIKELY(verdict <= PTD_VERDICT_PIVOTAL))
                w->n_fixed_steps = n_steps;
        if (calls)
                w->call_steps[w->walker->returns->top % PTD_RETURN_STACK_DEPTH] =
                        verdict == PTD_VERDICT_CALL ? n_steps - 1 : 0;
}

void ptd_walker_note_step(ptd_walker_state *w) {
        unsigned decision = w->walker->parsed->decisions[w->run->decision] & PTD_DECISION_MASK;
        const ptd_node *node = &w->walker->graph->nodes[w->place.node];

        if (!w->path->interest.skips_calls)
                return;
        note_node(w, w->place.node, node->returns_to != PTD_NO_NODE, w->path->n_steps);
        if (node->kind == PTD_NODE_RETURN && decision != PTD_DECISION_TAKEN)
                w->n_fixed_steps = w->path->n_steps;
}

/* For a return whose step has been put, before its call is taken off the stack. */
static ALWAYS_INLINE void skip_call(ptd_walker_state *w, stride *s, ptd_node_ref next) {
        const ptd_returns *returns = w->walker->returns;
        unsigned slot = (returns->top - 1) % PTD_RETURN_STACK_DEPTH;
        const ptd_node_ref *call = &returns->places[slot];

        if (PTD_UNLIKELY(returns->depth == 0 || call->node != next.node || call->bias != next.bias ||
                         call->tag != next.tag)) {
                w->n_fixed_steps = s->out - w->path->steps;
        } else if (w->call_steps[slot] >= w->n_fixed_steps &&
                   /* Another step is sure to follow. */
                   PTD_LIKELY(s->decision[1] != PTD_DECISION_END && has_code(&s->nodes[next.node]))) {
                s->out = w->path->steps + w->call_steps[slot];
                s->out->node |= SKIPPED;
                (s->out++)->end = s->position;
        }
}

void ptd_walker_finish_steps(ptd_walker_state *w) {
        ptd_segment_path *path = w->path;

        if (!path->interest.skips_calls || path->n_steps == 0)
                return;
        for (ptd_path_step *step = path->steps + w->first_step; step < path->steps + path->n_steps; step++)
                if (step->node & SKIPPED) {
                        step->bias += w->walker->graph->blocks[step->node & ~SKIPPED].offset;
                        step->node = ptd_lone_node(1, PTD_TRANSFER_NONE);
                }
}

static ALWAYS_INLINE bool take_node(ptd_walker_state *w, ptd_walker *walker, stride *s, keeping keep) {
        const ptd_node *node = &s->nodes[s->place.node];
        unsigned kind = ptd_node_kind_of(node);
        ptd_node_ref next = s->place;

        if (!decide(walker, s, node, kind, &next))
                return false;

        s->position += node->count;
        if (keep != KEEP_NOTHING)
                put_step(s, s->place.node, s->position);
        if (keep == KEEP_OPEN_CALLS)
                note_node(w, s->place.node, node->returns_to != PTD_NO_NODE, s->out - w->path->steps);
        if (node->returns_to != PTD_NO_NODE)
                ptd_returns_push(walker->returns,
                                 (ptd_node_ref){ s->place.bias, node->returns_to, next.tag });
        if (kind == PTD_NODE_RETURN) {
                if (keep == KEEP_OPEN_CALLS)
                        skip_call(w, s, next);
                ptd_returns_drop(walker->returns);
        }
        s->decision++;
        s->place = next;
        return true;
}

/* Where steps are kept, it stops at end_decision at the latest. */
static ALWAYS_INLINE void take_nodes(ptd_walker_state *w, keeping keep, uint32_t end_decision) {
        ptd_walker *walker = w->walker;
        const ptd_parsed_segment *parsed = walker->parsed;
        const uint8_t *verdicts = w->path->interest.verdicts, *limit = parsed->decisions + end_decision;
        stride s = {
                .nodes = walker->graph->nodes,
                .decision = parsed->decisions + w->run->decision,
                .target = parsed->targets + w->run->target,
                .out = keep != KEEP_NOTHING ? w->path->steps + w->path->n_steps : NULL,
                .position = w->path->position,
                .place = w->place,
        };

        while (keep == KEEP_NOTHING || s.decision < limit) {
                while (keep == KEEP_NOTHING &&
                       __atomic_load_n(&s.nodes[s.place.node].only_branches, __ATOMIC_ACQUIRE) &&
                       take_branch(&s))
                        continue;
                if (keep >= KEEP_NOTABLE &&
                    __atomic_load_n(&verdicts[s.place.node], __ATOMIC_ACQUIRE) == PTD_VERDICT_PLAIN)
                        pass_plain_nodes(&s, verdicts, limit - 1);
                if (!take_node(w, walker, &s, keep))
                        break;
        }

        w->run->decision = s.decision - parsed->decisions;
        w->run->target = s.target - parsed->targets;
        w->path->position = s.position;
        w->place = s.place;
        if (keep != KEEP_NOTHING)
                w->path->n_steps = s.out - w->path->steps;
}

/* A tick is placed by the step that takes its decision, so the loop stops after each of those. */
static ALWAYS_INLINE void take_nodes_merging(ptd_walker_state *w, keeping keep) {
        ptd_segment_path *path = w->path;
        uint32_t end = PTD_MIN(w->run->decision + PTD_WALKER_BATCH_STEPS, w->run->stretch->end_decision),
                 stop;

        ptd_path_place_ticks(path, w->run->decision, 0);
        do {
                stop = path->tick < path->end_tick ? PTD_MIN(path->tick->decision + 1, end) : end;
                take_nodes(w, keep, stop);
                if (w->run->decision != stop)
                        return;
                ptd_path_place_ticks(path, stop, 1);
        } while (stop < end);
}

/* Each in a function of its own, so that the loop has all registers. */
static __attribute__((noinline)) void count_nodes(ptd_walker_state *w) {
        take_nodes(w, KEEP_NOTHING, 0);
}

static __attribute__((noinline)) void keep_all_nodes(ptd_walker_state *w) {
        uint32_t first_decision = w->run->decision;

        take_nodes(w, KEEP_ALL,
                   PTD_MIN(first_decision + PTD_WALKER_BATCH_STEPS, w->run->stretch->end_decision));
        ptd_path_place_ticks(w->path, w->run->decision, w->run->decision - first_decision);
}

static __attribute__((noinline)) void keep_notable_nodes(ptd_walker_state *w) {
        take_nodes_merging(w, KEEP_NOTABLE);
}

static __attribute__((noinline)) void keep_open_calls(ptd_walker_state *w) {
        take_nodes_merging(w, KEEP_OPEN_CALLS);
}

void ptd_walker_hurry(ptd_walker_state *w) {
        const ptd_parsed_segment *parsed = w->walker->parsed;
        const ptd_segment_path *path = w->path;

        if (!path->keep) {
                if (!w->walker->counts_prompt)
                        count_nodes(w);
        } else if (!path->interest.verdicts ||
                   (!path->interest.skips_calls &&
                    parsed->n_ticks * MERGING_DECISIONS_PER_TICK > parsed->n_decisions))
                keep_all_nodes(w);
        else if (path->n_steps == w->first_step)
                return;
        else if (path->interest.skips_calls)
                keep_open_calls(w);
        else
                keep_notable_nodes(w);
}
