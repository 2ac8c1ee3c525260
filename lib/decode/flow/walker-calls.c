/* Each rule here is a plain case of one in lib/analysis/stack/follower.c, and must give the same. A leap
 * that is refused has changed nothing. */
#include "lib/decode/flow/walker-calls.h"

/* What the loop keeps in registers. */
typedef struct call_stride {
        uint8_t *decision;
        const uint8_t *stop; /* the decision after the next tick, or the end */
        uint64_t node;       /* as a link */
        uint64_t now;        /* a ptd_run_moment */
        ptd_walker_frame *top;
        ptd_paired_call *next_call;
} call_stride;

/* What it needs less often. */
typedef struct pairing {
        ptd_link_ways ways;
        ptd_walker *walker;
        const ptd_judged_node *nodes;
        const ptd_leap *leaps;
        const uint64_t *target;
        uint64_t bias;
        uint64_t last_leap; /* a ptd_run_moment */
        uint32_t tag;
        const ptd_walker_frame *limit_frame;
        const ptd_paired_call *limit_call;
        const uint8_t *end;
        ptd_segment_path *path;
        bool hides_stubs, keeps_returned;
} pairing;

static inline ptd_run_moment moment_of(uint64_t now) {
        return (ptd_run_moment){ now, now >> 32 };
}

static PTD_ALWAYS_INLINE void pass_leap(call_stride *s, pairing *p, const ptd_judged_node *node) {
        p->last_leap = s->now += node->count;
}

static PTD_ALWAYS_INLINE void enter(call_stride *s, uint64_t call_site, uint8_t call_length,
                                    uint32_t function, bool by_tail_call) {
        ptd_paired_call *call = s->next_call++;

        s->top->function = function;
        s->top->call = call;
        call->call_site = call_site;
        call->function = function;
        call->stub = 0;
        call->from = moment_of(s->now);
        call->depth = s->top->depth;
        call->call_length = call_length;
        call->by_tail_call = by_tail_call;
}

static PTD_ALWAYS_INLINE void leave(call_stride *s, const pairing *p, bool in_tail_call) {
        ptd_paired_call *call = s->top->call;

        call->until = moment_of(s->now);
        call->inside_bytes = (uint8_t *) s->next_call - (uint8_t *) (call + 1);
        call->ends_in_tail_call = in_tail_call;
        s->next_call = p->keeps_returned ? s->next_call : call;
}

static PTD_ALWAYS_INLINE bool call(call_stride *s, pairing *p, const ptd_leap *leap,
                                   const ptd_judged_node *node, ptd_landing to) {
        if (PTD_UNLIKELY(s->top == p->limit_frame || s->next_call == p->limit_call))
                return false;
        pass_leap(s, p, node);
        s->top++;
        s->top->bias = p->bias;
        s->top->returns_to = leap->call.returns_to;
        s->top->origin = 0;
        enter(s, p->bias + leap->call.offset, node->leap_length, to >> PTD_LANDING_SHIFT, false);
        return true;
}

static PTD_ALWAYS_INLINE bool return_to_caller(call_stride *s, pairing *p, const ptd_judged_node *node) {
        const ptd_walker_frame *top = s->top;

        if (PTD_UNLIKELY(top->returns_to == PTD_NO_NODE))
                return false;
        if (PTD_UNLIKELY((*s->decision & PTD_DECISION_MASK) != PTD_DECISION_TAKEN)) {
                if (*s->decision != PTD_DECISION_TARGET ||
                    *p->target != top->call->call_site + top->call->call_length)
                        return false;
                p->target++;
        }
        pass_leap(s, p, node);
        leave(s, p, false);
        s->decision++;
        s->node = top->returns_to;
        p->bias = top->bias;
        s->top--;
        return true;
}

/* To another function. Only an indirect one that leads into the middle of that may be a longjmp() or the
 * like. */
static PTD_ALWAYS_INLINE bool jump(call_stride *s, pairing *p, const ptd_leap *leap,
                                   const ptd_judged_node *node, ptd_landing to, bool is_indirect) {
        uint32_t function = to >> PTD_LANDING_SHIFT;
        ptd_paired_call *left = s->top->call;

        if (PTD_UNLIKELY(!left || s->next_call == p->limit_call || function == PTD_UNUSUAL_CODE))
                return false;
        if (PTD_UNLIKELY(!(to & PTD_LANDING_ENTRY)) &&
            ((is_indirect && !leap->jumps_from_stub && !(to & PTD_LANDING_STUB)) ||
             function == s->top->origin))
                return false;

        pass_leap(s, p, node);
        if (leap->jumps_from_stub && p->hides_stubs) {
                left->stub = left->stub ?: left->function;
                left->function = s->top->function = function;
                left->from = moment_of(s->now);
        } else {
                leave(s, p, true);
                s->top->origin = s->top->function;
                enter(s, left->call_site, left->call_length, function, true);
        }
        return true;
}

static PTD_ALWAYS_INLINE bool take_target(call_stride *s, pairing *p, const ptd_leap *leap,
                                          const ptd_judged_node *node, bool is_call) {
        const ptd_cached_target *cached;
        ptd_landing to;
        uint64_t next;

        if (!ptd_walker_has_target(p->walker, s->decision))
                return false;
        cached = ptd_walker_cached_target(p->walker, *p->target, p->tag);
        if (PTD_UNLIKELY(cached->address != *p->target || cached->place.tag != p->tag))
                return false;
        next = cached->place.node << PTD_LINK_SHIFT;
        to = __atomic_load_n(&PTD_LINK_ITEM(p->nodes, next)->landing, __ATOMIC_ACQUIRE);
        if (PTD_UNLIKELY(to == 0))
                return false;

        if (is_call) {
                if (PTD_UNLIKELY(to >> PTD_LANDING_SHIFT == PTD_UNUSUAL_CODE ||
                                 next == leap->call.returns_to) ||
                    !call(s, p, leap, node, to))
                        return false;
        } else if (to >> PTD_LANDING_SHIFT == s->top->function) {
                pass_leap(s, p, node);
        } else if (!jump(s, p, leap, node, to, true)) {
                return false;
        }
        s->decision++;
        p->target++;
        s->node = next;
        p->bias = cached->place.bias;
        return true;
}

static PTD_ALWAYS_INLINE bool take_rare_leap(call_stride *s, pairing *p, const ptd_leap *leap, uint32_t way,
                                             const ptd_judged_node *node) {
        uint32_t kind = ptd_leap_kind(way);

        if (kind == PTD_LEAP_NONE)
                s->now += node->count;
        else if (kind == PTD_LEAP_UNUSUAL || way == PTD_LEAP_BRANCH ||
                 (kind == PTD_LEAP_BRANCH && !ptd_decision_is_bit(*s->decision)) ||
                 leap->function != s->top->function || !jump(s, p, leap, node, leap->landing, false))
                return false;
        s->decision += kind == PTD_LEAP_BRANCH;
        s->node = way - kind;
        return true;
}

static PTD_ALWAYS_INLINE bool take_leap(call_stride *s, pairing *p, uint32_t way,
                                        const ptd_judged_node *node) {
        const ptd_leap *leap = PTD_LINK_ITEM(p->leaps, s->node);

        if (way >= PTD_LEAP_CALL) {
                if (PTD_UNLIKELY(leap->function != s->top->function))
                        return false;
                if (way == PTD_LEAP_RETURN)
                        return return_to_caller(s, p, node);
                if (!call(s, p, leap, node, leap->landing))
                        return false;
                s->node = way - PTD_LEAP_CALL;
                return true;
        }
        if (way < PTD_LEAP_INDIRECT_CALL)
                return (way & PTD_LINK_STOP) && take_rare_leap(s, p, leap, way, node);
        if (PTD_UNLIKELY(leap->function != s->top->function))
                return false;
        return way == PTD_LEAP_INDIRECT_CALL ? take_target(s, p, leap, node, true)
                                             : take_target(s, p, leap, node, false);
}

static PTD_ALWAYS_INLINE const uint8_t *next_stop(const pairing *p) {
        const ptd_segment_path *path = p->path;

        return path->tick < path->end_tick
                       ? PTD_MIN(p->walker->parsed->decisions + path->tick->decision, p->end)
                       : p->end;
}

/* A tick goes before the instruction that takes the decision after it. False if the loop must end. */
static PTD_ALWAYS_INLINE bool pass_ticks(call_stride *s, const pairing *p, uint32_t way,
                                         const ptd_judged_node *node) {
        uint32_t kind = ptd_leap_kind(way);

        if (s->decision == p->end || way == 0 || kind == PTD_LEAP_UNUSUAL)
                return false;
        if (kind == PTD_LEAP_CALL || kind == PTD_LEAP_JUMP || kind == PTD_LEAP_NONE)
                return true;
        do {
                (p->path->tick++)->position = s->now + node->count - 1;
                s->now += UINT64_C(1) << 32;
                s->stop = next_stop(p);
        } while (s->stop == s->decision);
        return true;
}

static PTD_NOINLINE void take_nodes(call_stride *state, pairing *p) {
        const ptd_judged_node *nodes = p->nodes, *node;
        call_stride s = *state;
        int32_t link;
        uint32_t way;

        do {
                while (PTD_LIKELY(s.decision != s.stop) &&
                       (link = ptd_link_read(&p->ways, *s.decision, s.node)) > 0) {
                        s.decision++;
                        s.now += PTD_LINK_ITEM(nodes, s.node)->count;
                        s.node = (uint32_t) link;
                }
                node = PTD_LINK_ITEM(nodes, s.node);
                way = __atomic_load_n(&node->ways[*s.decision & PTD_DECISION_TAKEN], __ATOMIC_ACQUIRE);
                if (PTD_UNLIKELY(s.decision == s.stop)) {
                        if (!pass_ticks(&s, p, way, node))
                                break;
                        if (!(way & PTD_LINK_STOP))
                                continue;
                }
                if (!take_leap(&s, p, way, node))
                        break;
        } while (true);
        *state = s;
}

/* False if the node has no instructions. */
static bool judge(ptd_walker *walker, const ptd_leaps *leaps, uint32_t node, uint64_t bias) {
        if (ptd_leaps_landing(leaps, node) != 0)
                return true;
        if (!ptd_graph_build(walker->builder, node))
                return false;
        ptd_leaps_judge(leaps, &walker->judge, node, bias);
        return true;
}

/* Does what the loop needs for a node that is judged. False if there is nothing that it may have lacked. */
static bool prepare(const call_stride *s, const pairing *p) {
        const ptd_leaps *leaps = p->path->interest.leaps;
        uint32_t node = s->node >> PTD_LINK_SHIFT,
                 *word = &leaps->nodes[node].ways[*s->decision & PTD_DECISION_TAKEN];
        uint32_t way = __atomic_load_n(word, __ATOMIC_ACQUIRE);
        const ptd_node_ref *target;

        if (way == PTD_LEAP_INDIRECT_CALL || way == PTD_LEAP_INDIRECT_JUMP)
                return ptd_walker_has_target(p->walker, s->decision) &&
                       (target = ptd_walker_look_up(p->walker, *p->target)) &&
                       judge(p->walker, leaps, target->node, target->bias);
        if (!ptd_decision_is_bit(*s->decision) || (way != 0 && way != PTD_LEAP_BRANCH))
                return false;

        uint32_t next = ptd_walker_follow_link(p->walker, node, *s->decision & PTD_DECISION_TAKEN);

        if (way == PTD_LEAP_BRANCH)
                ptd_leaps_aim_branch(leaps, &p->walker->judge, node, p->bias, next);
        else
                __atomic_store_n(word, next << PTD_LINK_SHIFT, __ATOMIC_RELEASE);
        return true;
}

/* Returns as ptd_walker_pair_calls() does. */
static int take_new_nodes(call_stride *s, pairing *p) {
        for (uint64_t tried = UINT64_MAX;; tried = s->now) {
                take_nodes(s, p);
                if (s->decision == p->end || s->next_call == p->limit_call)
                        return PTD_PAIRING_GOES_ON;
                if (ptd_leaps_landing(p->path->interest.leaps, s->node >> PTD_LINK_SHIFT) == 0) {
                        if (!judge(p->walker, p->path->interest.leaps, s->node >> PTD_LINK_SHIFT, p->bias))
                                return PTD_PAIRING_GOES_ON;
                        prepare(s, p);
                } else if (s->now == tried || !prepare(s, p)) {
                        return 0;
                }
        }
}

static int reserve_calls(ptd_walker_state *w) {
        ptd_segment_path *path = w->path;
        ptd_walker_frame *frames = w->walker->frames;
        size_t numbers[PTD_RETURN_STACK_DEPTH + 1];

        if (path->n_calls + PTD_WALKER_BATCH_DECISIONS <= path->calls_capacity)
                return 0;
        for (size_t i = 1; i <= w->n_frames; i++)
                numbers[i] = frames[i].call - path->calls;
        if (ptd_path_reserve_calls(path, PTD_WALKER_BATCH_DECISIONS) < 0)
                return -ENOMEM;
        for (size_t i = 1; i <= w->n_frames; i++)
                frames[i].call = path->calls + numbers[i];
        return 0;
}

static void begin_step(ptd_walker_state *w) {
        ptd_segment_path *path = w->path;
        ptd_run_moment now;

        path->tick = w->walker->parsed->ticks +
                     ptd_parsed_tick_at(w->walker->parsed, w->run->stretch, w->run->decision);
        now = (ptd_run_moment){ path->position, path->tick - w->walker->parsed->ticks };
        judge(w->walker, path->interest.leaps, w->place.node, w->place.bias);
        w->is_merging = true;
        w->first_call = path->n_calls;
        path->calls[path->n_calls++] = (ptd_paired_call){
                .call_site = ptd_node_ref_address(w->walker->graph, w->place), .from = now, .until = now
        };
        w->walker->frames->function =
                ptd_leaps_landing(path->interest.leaps, w->place.node) >> PTD_LANDING_SHIFT;
}

int ptd_walker_pair_calls(ptd_walker_state *w) {
        ptd_walker *walker = w->walker;
        ptd_segment_path *path = w->path;
        const ptd_leaps *leaps = path->interest.leaps;
        const ptd_parsed_segment *parsed = walker->parsed;
        uint32_t end = PTD_MIN(w->run->decision + 8 * PTD_WALKER_BATCH_DECISIONS,
                               w->run->stretch->end_decision - 1);
        int r = ptd_path_reserve(path, 1) ?: reserve_calls(w);
        ptd_paired_call *whole;
        pairing p;
        call_stride s;

        if (r < 0 || w->run->decision == end)
                return r;
        if (!w->is_merging)
                begin_step(w);
        whole = path->calls + w->first_call;

        p = (pairing){
                .ways = leaps->ways,
                .walker = walker,
                .leaps = leaps->items,
                .nodes = leaps->nodes,
                .target = parsed->targets + w->run->target,
                .bias = w->place.bias,
                .last_leap = whole->until.position | (uint64_t) whole->until.n_ticks << 32,
                .tag = w->place.tag,
                .limit_frame = walker->frames + PTD_RETURN_STACK_DEPTH - walker->returns->depth,
                .limit_call = path->calls + path->calls_capacity,
                .end = parsed->decisions + end,
                .path = path,
                .hides_stubs = path->interest.hides_stubs,
                .keeps_returned = !path->interest.only_open_calls,
        };
        s = (call_stride){
                .decision = parsed->decisions + w->run->decision,
                .stop = next_stop(&p),
                .node = w->place.node << PTD_LINK_SHIFT,
                .now = path->position | (uint64_t) (path->tick - parsed->ticks) << 32,
                .top = walker->frames + w->n_frames,
                .next_call = path->calls + path->n_calls,
        };
        r = take_new_nodes(&s, &p);

        w->run->decision = s.decision - parsed->decisions;
        w->run->target = p.target - parsed->targets;
        w->place.bias = p.bias;
        w->place.node = s.node >> PTD_LINK_SHIFT;
        w->n_frames = s.top - walker->frames;
        path->position = moment_of(s.now).position;
        path->n_calls = s.next_call - path->calls;
        whole->until = moment_of(p.last_leap);
        return r;
}

static void enclose_the_rest(const ptd_segment_path *path, ptd_paired_call *call) {
        call->inside_bytes = (path->calls + path->n_calls - call - 1) * sizeof(*call);
}

void ptd_walker_stop_pairing(ptd_walker_state *w) {
        ptd_segment_path *path = w->path;
        const ptd_walker_frame *frames = w->walker->frames + 1;
        size_t n_frames = PTD_EXCHANGE(w->n_frames, 0);
        ptd_paired_call *whole;

        if (!PTD_EXCHANGE(w->is_merging, false))
                return;
        whole = path->calls + w->first_call;
        if (whole->from.position == path->position) {
                path->n_calls--;
                return;
        }

        PTD_FOREACH(frame, frames, n_frames) {
                ptd_returns_push(
                        w->walker->returns,
                        (ptd_node_ref){ frame->bias, frame->returns_to >> PTD_LINK_SHIFT, w->place.tag });
                frame->call->open.origin = frame->origin;
                frame->call->open.never = UINT32_MAX;
                enclose_the_rest(path, frame->call);
        }
        enclose_the_rest(path, whole);
        path->steps[path->n_steps++] = (ptd_path_step){ whole->call_site, PTD_MERGED_NODE, path->position };
}
