#include "lib/decode/flow/graph.h"

#include <sched.h>

#include "lib/base/pages.h"

#define NODE_LIMIT (UINT32_C(1) << 21)
/* So much of each array comes in small pages. */
#define SMALL_ARRAY_BYTES (192 * PTD_KIB)
#define CACHE_LINE_BYTES 64
/* A builder takes so many numbers at a time. */
#define STOCK_NODES 64
#define FUSE_DEPTH 8
#define BUCKET_SHIFT 5
/* A file that is mapped in many different chunks counts many times. */
#define REGIONS_LIMIT_BYTES (4 * PTD_GIB)
#define REGION_LIMIT 65536

/* A piece of a file that some process maps. Its nodes are chained in buckets of nearby offsets. */
typedef struct ptd_graph_region {
        const uint8_t *code;
        uint64_t offset, size;
        uint32_t same_code; /* another region that starts at the same byte, plus 1 */
        uint32_t *buckets;  /* atomic */
} region;

void *ptd_graph_new_array(const ptd_graph *graph, size_t item_bytes) {
        return ptd_pages_new(graph->capacity * item_bytes, SMALL_ARRAY_BYTES);
}

int ptd_graph_init(ptd_graph *graph, uint64_t trace_bytes) {
        *graph = (ptd_graph){
                .capacity = PTD_MIN(NODE_LIMIT, 65536 + 16 * trace_bytes),
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .count = PTD_LONE_NODES,
        };
        graph->nodes = ptd_graph_new_array(graph, sizeof(*graph->nodes));
        graph->blocks = ptd_graph_new_array(graph, sizeof(*graph->blocks));
        graph->chain = ptd_graph_new_array(graph, sizeof(*graph->chain));
        graph->regions = reallocarray(NULL, REGION_LIMIT, sizeof(*graph->regions));
        if (!graph->nodes || !graph->blocks || !graph->chain || !graph->regions)
                return -ENOMEM;

        graph->ways = ptd_link_ways_in(graph->nodes);
        for (unsigned length = 1; length <= PTD_INSTRUCTION_LIMIT_BYTES; length++)
                for (unsigned transfer = 0; transfer <= PTD_TRANSFER_FAR_JUMP; transfer++)
                        graph->blocks[ptd_lone_node(length, transfer)] = (ptd_block){
                                .lengths = length,
                                .count = 1,
                                .size = length,
                                .transfer = transfer,
                        };
        return 0;
}

void ptd_graph_clear(ptd_graph *graph) {
        PTD_FOREACH(r, graph->regions, graph->n_regions)
                free(r->buckets);
        ptd_pages_free(graph->chain);
        free(graph->regions);
        ptd_map_clear(&graph->region_by_code);
        ptd_pages_free(graph->nodes);
        ptd_pages_free(graph->blocks);
        *graph = (ptd_graph){};
}

size_t ptd_graph_memory_bytes(const ptd_graph *graph) {
        return graph->count * (sizeof(ptd_node) + sizeof(ptd_block) + sizeof(*graph->chain));
}

static bool is_region_of(const region *r, const ptd_code_range *range) {
        return r->code == range->code && r->offset == range->start - range->bias && r->size == range->size;
}

/* Its number plus 1, or 0 if the graph is full. */
static uint32_t ensure_region(ptd_graph *graph, const ptd_code_range *range) {
        ptd_map_entry *entry = ptd_map_ensure(&graph->region_by_code, (uintptr_t) range->code);
        uint32_t *buckets;

        if (!entry)
                return 0;
        for (uint32_t i = entry->number; i != 0; i = graph->regions[i - 1].same_code)
                if (is_region_of(&graph->regions[i - 1], range))
                        return i;

        if (graph->n_regions == REGION_LIMIT || range->size > REGIONS_LIMIT_BYTES - graph->region_bytes ||
            !(buckets = calloc((range->size >> BUCKET_SHIFT) + 1, sizeof(*buckets))))
                return 0;
        graph->region_bytes += range->size;
        graph->regions[graph->n_regions] =
                (region){ range->code, range->start - range->bias, range->size, entry->number, buckets };
        return entry->number = ++graph->n_regions;
}

static PTD_NOINLINE bool restock(ptd_graph_builder *builder) {
        ptd_graph *graph = builder->graph;

        pthread_mutex_lock(&graph->lock);
        builder->next = graph->count;
        builder->end = graph->count = PTD_MIN(graph->count + STOCK_NODES, graph->capacity);
        pthread_mutex_unlock(&graph->lock);
        return builder->next < builder->end;
}

static uint32_t new_node(ptd_graph_builder *builder, uint32_t region_number, uint64_t offset) {
        if (builder->next == builder->end && !restock(builder))
                return PTD_NO_NODE;
        builder->graph->blocks[builder->next] = (ptd_block){ .offset = offset, .region = region_number };
        return builder->next++;
}

static uint32_t find_node(ptd_graph_builder *builder, uint32_t region_number, uint64_t offset) {
        const ptd_graph *graph = builder->graph;
        const region *r = &graph->regions[region_number];
        uint64_t at = offset - r->offset;
        uint32_t *bucket, first, node;

        if (at >= r->size)
                return new_node(builder, region_number, offset);

        bucket = &r->buckets[at >> BUCKET_SHIFT];
        for (first = __atomic_load_n(bucket, __ATOMIC_ACQUIRE);; builder->next--) {
                for (node = first; node != PTD_NO_NODE; node = graph->chain[node])
                        if (graph->blocks[node].offset == offset)
                                return node;

                node = new_node(builder, region_number, offset);
                if (node == PTD_NO_NODE)
                        return node;
                graph->chain[node] = first;
                if (__atomic_compare_exchange_n(bucket, &first, node, false, __ATOMIC_ACQ_REL,
                                                __ATOMIC_ACQUIRE))
                        return node;
        }
}

/* An instruction that cannot be read ends the block, and so starts one of its own. */
static void read_block(const region *r, ptd_block *block) {
        uint64_t at = block->offset - r->offset;
        ptd_insn instruction;

        /* Code mostly comes from memory, and what follows it will mostly run too. */
        __builtin_prefetch(r->code + PTD_MIN(at + 2 * CACHE_LINE_BYTES, r->size));
        __builtin_prefetch(r->code + PTD_MIN(at + CACHE_LINE_BYTES, r->size));
        while (block->count < PTD_BLOCK_LIMIT_INSTRUCTIONS && block->transfer == PTD_TRANSFER_NONE &&
               at < r->size && ptd_insn_read(r->code + at, r->size - at, &instruction)) {
                block->lengths |= (uint64_t) instruction.length << (4 * block->count++);
                block->size += instruction.length;
                block->transfer = instruction.transfer;
                block->loads_cr3 |= instruction.loads_cr3;
                if (instruction.transfer != PTD_TRANSFER_NONE)
                        block->displacement = instruction.displacement;
                at += instruction.length;
        }
}

static ptd_node describe(ptd_graph_builder *builder, ptd_block *block) {
        const region *r = &builder->graph->regions[block->region];
        ptd_node node = { .kind = PTD_NODE_UNKNOWN };
        uint64_t end;

        if (block->offset - r->offset >= r->size)
                return (ptd_node){ .kind = PTD_NODE_OUTSIDE };

        read_block(r, block);
        end = block->offset + block->size;
        node.count = block->count;
        if (block->count == 0)
                return node;

        if (ptd_block_pushes_return(block)) {
                node.returns_to = find_node(builder, block->region, end);
                if (node.returns_to == PTD_NO_NODE)
                        return node;
        }

        if (block->transfer == PTD_TRANSFER_BRANCH)
                node.kind = PTD_NODE_BRANCH;
        else if (block->transfer == PTD_TRANSFER_RETURN)
                node.kind = PTD_NODE_RETURN;
        else if (ptd_transfer_decides(block->transfer))
                node.kind = PTD_NODE_INDIRECT;
        else {
                block->successor = find_node(builder, block->region, end + block->displacement);
                node.ways[0] = PTD_LINK_STOP | block->successor << PTD_LINK_SHIFT;
                if (block->successor != PTD_NO_NODE)
                        node.kind = PTD_NODE_DIRECT;
        }
        return node;
}

/* Appends the node that a direct one leads to. */
static void fuse(ptd_node *node, const ptd_node *next) {
        if (!ptd_node_has_code(next) ||
            (node->returns_to != PTD_NO_NODE && next->returns_to != PTD_NO_NODE) ||
            node->count + next->count > PTD_NODE_LIMIT_INSTRUCTIONS)
                return;

        node->ways[0] = next->kind == PTD_NODE_DIRECT ? next->ways[0] : 0;
        node->returns_to |= next->returns_to;
        node->count += next->count;
        node->kind = next->kind;
}

/* Does nothing if the node is being built: by another job, or further up, where the jumps form a loop. */
static void build(ptd_graph_builder *builder, uint32_t number, unsigned depth) {
        const ptd_graph *graph = builder->graph;
        ptd_node *shared = &graph->nodes[number], node;

        if (ptd_node_kind_of(shared) != PTD_NODE_UNBUILT ||
            __atomic_exchange_n(&shared->no_way, PTD_LINK_NO_WAY, __ATOMIC_ACQUIRE) != 0)
                return;

        node = describe(builder, &graph->blocks[number]);
        if (node.kind == PTD_NODE_DIRECT && depth < FUSE_DEPTH) {
                build(builder, ptd_node_next(&node, false), depth + 1);
                fuse(&node, &graph->nodes[ptd_node_next(&node, false)]);
        }

        __atomic_store_n(&shared->ways[0], node.ways[0], __ATOMIC_RELAXED);
        shared->returns_to = node.returns_to;
        __atomic_store_n(&shared->count, node.count, __ATOMIC_RELAXED);
        __atomic_store_n(&shared->kind, node.kind, __ATOMIC_RELEASE);
}

bool ptd_graph_build(ptd_graph_builder *builder, uint32_t node) {
        const ptd_node *shared = &builder->graph->nodes[node];

        if (ptd_node_kind_of(shared) == PTD_NODE_UNBUILT)
                build(builder, node, 0);
        while (ptd_node_kind_of(shared) == PTD_NODE_UNBUILT)
                sched_yield();
        return ptd_node_has_code(shared);
}

const ptd_block *ptd_graph_last_block(const ptd_graph *graph, uint32_t node) {
        const ptd_block *block = &graph->blocks[node];

        for (unsigned left = graph->nodes[node].count; left > block->count;) {
                left -= block->count;
                block = &graph->blocks[block->successor];
        }
        return block;
}

bool ptd_graph_decides_soon(ptd_graph_builder *builder, uint32_t node) {
        const ptd_node *nodes = builder->graph->nodes;

        for (unsigned i = 1; i < PTD_SOON_NODES && ptd_node_kind_of(&nodes[node]) == PTD_NODE_DIRECT; i++) {
                node = ptd_node_next(&nodes[node], false);
                ptd_graph_build(builder, node);
        }
        return ptd_node_has_code(&nodes[node]) && nodes[node].kind != PTD_NODE_DIRECT;
}

uint32_t ptd_graph_link(ptd_graph_builder *builder, uint32_t node, bool taken) {
        const ptd_block *block = ptd_graph_last_block(builder->graph, node);
        ptd_node *from = &builder->graph->nodes[node];
        uint32_t next = find_node(builder, block->region,
                                  block->offset + block->size + (taken ? block->displacement : 0));
        uint32_t way = next << PTD_LINK_SHIFT | (from->returns_to != PTD_NO_NODE ? PTD_LINK_STOP : 0);

        if (next == PTD_NO_NODE)
                return next;
        ptd_graph_build(builder, next);
        /* A branch to the next instruction never counts as taken, so that link must be there. */
        if (block->displacement == 0)
                __atomic_store_n(&from->ways[0], way, __ATOMIC_RELEASE);
        __atomic_store_n(&from->ways[taken], way, __ATOMIC_RELEASE);
        return next;
}

uint32_t ptd_graph_find(ptd_graph_builder *builder, const ptd_code_range *range, uint64_t address) {
        ptd_graph *graph = builder->graph;

        if (builder->last_region == 0 || !is_region_of(&graph->regions[builder->last_region - 1], range)) {
                pthread_mutex_lock(&graph->lock);
                builder->last_region = ensure_region(graph, range);
                pthread_mutex_unlock(&graph->lock);
        }
        return builder->last_region != 0
                       ? find_node(builder, builder->last_region - 1, address - range->bias)
                       : PTD_NO_NODE;
}
