#include "lib/decode/flow/leaps.h"

#include <sched.h>

#include "lib/base/pages.h"

/* A retpoline calls a few bytes ahead, and code that fetches its own address none. */
#define NEAR_CALL_BYTES 16
#define OWNER_LINE_SHIFT 7

int ptd_leaps_prepare(ptd_leaps *leaps, const ptd_graph *graph, ptd_code_owner_fn find_owner,
                      void *userdata) {
        if (leaps->graph && leaps->find_owner == find_owner && leaps->userdata == userdata)
                return 0;

        ptd_leaps_clear(leaps);
        leaps->nodes = ptd_graph_new_array(graph, sizeof(*leaps->nodes));
        leaps->items = ptd_graph_new_array(graph, sizeof(*leaps->items));
        if (!leaps->nodes || !leaps->items)
                return -ENOMEM;

        leaps->ways = ptd_link_ways_in(leaps->nodes);
        leaps->graph = graph;
        leaps->find_owner = find_owner;
        leaps->userdata = userdata;
        return 0;
}

void ptd_leaps_clear(ptd_leaps *leaps) {
        ptd_pages_free(leaps->nodes);
        ptd_pages_free(leaps->items);
        *leaps = (ptd_leaps){ .edition = leaps->edition + 1 };
}

/* The node that is being judged. */
typedef struct subject {
        const ptd_leaps *leaps;
        ptd_judge *judge;
        uint32_t region;
        uint64_t bias;
} subject;

static subject take_up(const ptd_leaps *leaps, ptd_judge *judge, uint32_t node, uint64_t bias) {
        if (PTD_UNLIKELY(judge->edition != leaps->edition))
                *judge = (ptd_judge){ judge->builder, judge->view, .edition = leaps->edition };
        return (subject){ leaps, judge, leaps->graph->blocks[node].region, bias };
}

static inline bool holds(const ptd_cached_owner *owner, uint32_t region, uint64_t offset) {
        return owner->region == region && offset - owner->start < owner->size;
}

/* Whether the start is an entry is known only if that was asked. */
static inline bool tells(const ptd_cached_owner *owner, uint32_t region, uint64_t offset) {
        return holds(owner, region, offset) &&
               (offset != owner->start || (owner->landing & PTD_LANDING_ENTRY));
}

static PTD_NOINLINE void look_up_owner(const subject *s, uint64_t offset) {
        ptd_judge *judge = s->judge;
        ptd_cached_owner *cached =
                &judge->owners[(offset >> OWNER_LINE_SHIFT) % PTD_ELEMENTS(judge->owners)];

        if (!tells(cached, s->region, offset)) {
                ptd_code_owner owner =
                        s->leaps->find_owner(judge->view, s->bias + offset, s->leaps->userdata);

                *cached = (ptd_cached_owner){
                        .start = owner.start - s->bias,
                        .size = owner.end - owner.start,
                        .region = s->region,
                        .landing = owner.function << PTD_LANDING_SHIFT | owner.entry * PTD_LANDING_ENTRY |
                                   owner.stub * PTD_LANDING_STUB,
                };
        }
        judge->last_owner = *cached;
}

/* Makes its owner the last one. */
static inline ptd_landing landing_at(const subject *s, uint64_t offset) {
        const ptd_cached_owner *owner = &s->judge->last_owner;

        if (!tells(owner, s->region, offset))
                look_up_owner(s, offset);
        return offset == owner->start ? owner->landing : owner->landing & ~PTD_LANDING_ENTRY;
}

static bool is_near_call(const ptd_block *block) {
        return block->transfer == PTD_TRANSFER_CALL && (uint32_t) block->displacement < NEAR_CALL_BYTES;
}

/* At a block with instructions. */
static ptd_landing landing_in(const subject *s, const ptd_block *block) {
        return block->count == 1 && is_near_call(block) ? PTD_UNUSUAL_CODE << PTD_LANDING_SHIFT
                                                        : landing_at(s, block->offset);
}

/* For a direct transfer, whose kind of way is given. */
static uint32_t aim(const subject *s, uint32_t way, uint32_t next, ptd_leap *leap) {
        const ptd_graph *graph = s->leaps->graph;

        if (next == PTD_NO_NODE || !ptd_graph_build(s->judge->builder, next))
                return PTD_LEAP_UNUSUAL;
        leap->landing = landing_in(s, &graph->blocks[next]);
        if (leap->landing >> PTD_LANDING_SHIFT == PTD_UNUSUAL_CODE)
                return PTD_LEAP_UNUSUAL;
        return way != PTD_LEAP_CALL && leap->landing >> PTD_LANDING_SHIFT == leap->function
                       ? 0
                       : way + (next << PTD_LINK_SHIFT);
}

/* The way for the last instruction of one of a node's blocks, or 0 if that is no leap. */
static uint32_t describe(const subject *s, uint32_t number, const ptd_block *block, ptd_leap *ret) {
        const ptd_graph *graph = s->leaps->graph;
        uint64_t after = block->offset + block->size, offset = after - ptd_block_last_length(block);
        bool is_jump = block->transfer == PTD_TRANSFER_JUMP || block->transfer == PTD_TRANSFER_BRANCH;
        ptd_landing own;

        if (block->transfer == PTD_TRANSFER_NONE ||
            (block->transfer == PTD_TRANSFER_BRANCH && block->displacement == 0))
                return 0;
        own = landing_at(s, offset);
        if (is_jump && holds(&s->judge->last_owner, s->region, after + block->displacement))
                return 0;

        is_jump |= block->transfer == PTD_TRANSFER_INDIRECT_JUMP;
        ret->function = own >> PTD_LANDING_SHIFT;
        ret->call.offset = offset;
        ret->call.returns_to = graph->nodes[number].returns_to << PTD_LINK_SHIFT;
        if (is_jump)
                ret->jumps_from_stub = own & PTD_LANDING_STUB;
        if (ret->function == PTD_UNUSUAL_CODE || offset > UINT32_MAX || is_near_call(block) ||
            ((own & PTD_LANDING_STUB) && !is_jump))
                return PTD_LEAP_UNUSUAL;

        switch (block->transfer) {
        case PTD_TRANSFER_JUMP:
                return aim(s, PTD_LEAP_JUMP, block->successor, ret);
        case PTD_TRANSFER_CALL:
                return aim(s, PTD_LEAP_CALL, block->successor, ret);
        case PTD_TRANSFER_BRANCH:
                return PTD_LEAP_BRANCH;
        case PTD_TRANSFER_RETURN:
                return PTD_LEAP_RETURN;
        case PTD_TRANSFER_INDIRECT_JUMP:
                return PTD_LEAP_INDIRECT_JUMP;
        case PTD_TRANSFER_INDIRECT_CALL:
                return PTD_LEAP_INDIRECT_CALL;
        default:
                return PTD_LEAP_UNUSUAL;
        }
}

/* 0 if it has no leap and ends in a branch. */
static uint32_t find_way(const subject *s, uint32_t number, ptd_judged_node *judged, ptd_leap *leap) {
        const ptd_graph *graph = s->leaps->graph;
        const ptd_node *node = &graph->nodes[number];
        const ptd_block *block = &graph->blocks[number];
        uint32_t way;

        if (!ptd_graph_decides_soon(s->judge->builder, number))
                return PTD_LEAP_UNUSUAL;
        judged->count = block->count;
        while ((way = describe(s, number, block, leap)) == 0 && judged->count < node->count) {
                block = &graph->blocks[block->successor];
                judged->count += block->count;
        }

        judged->leap_length = ptd_block_last_length(block);
        return way == 0 && node->kind == PTD_NODE_DIRECT
                       ? PTD_LEAP_NONE + (ptd_node_next(node, false) << PTD_LINK_SHIFT)
                       : way;
}

/* Two jobs may both do the work, which can take long. The first to finish is the one that counts. */
void ptd_leaps_judge(const ptd_leaps *leaps, ptd_judge *judge, uint32_t node, uint64_t bias) {
        const subject s = take_up(leaps, judge, node, bias);
        ptd_judged_node *shared = &leaps->nodes[node],
                        judged = { .landing = landing_in(&s, &leaps->graph->blocks[node]) };
        ptd_leap leap = {};
        uint32_t way = find_way(&s, node, &judged, &leap);

        if (__atomic_exchange_n(&shared->no_way, PTD_LINK_NO_WAY, __ATOMIC_ACQUIRE) != 0) {
                while (ptd_leaps_landing(leaps, node) == 0)
                        sched_yield();
                return;
        }
        if (way != 0)
                leaps->items[node] = leap;
        __atomic_store_n(&shared->count, judged.count, __ATOMIC_RELAXED);
        __atomic_store_n(&shared->leap_length, judged.leap_length, __ATOMIC_RELAXED);
        __atomic_store_n(&shared->ways[0], way == PTD_LEAP_BRANCH ? 0 : way, __ATOMIC_RELEASE);
        __atomic_store_n(&shared->ways[1], way, __ATOMIC_RELEASE);
        __atomic_store_n(&shared->landing, judged.landing, __ATOMIC_RELEASE);
}

/* Jobs that do this at once find the same landing, or none. */
void ptd_leaps_aim_branch(const ptd_leaps *leaps, ptd_judge *judge, uint32_t node, uint64_t bias,
                          uint32_t next) {
        const subject s = take_up(leaps, judge, node, bias);
        ptd_leap leap = { .function = leaps->items[node].function };
        uint32_t way = aim(&s, PTD_LEAP_BRANCH, next, &leap) ?: next << PTD_LINK_SHIFT;

        if (ptd_leap_kind(way) == PTD_LEAP_BRANCH)
                __atomic_store_n(&leaps->items[node].landing, leap.landing, __ATOMIC_RELAXED);
        __atomic_store_n(&leaps->nodes[node].ways[1], way, __ATOMIC_RELEASE);
}
