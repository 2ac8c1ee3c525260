#include "lib/decode/flow/graph.h"

#include "lib/base/pages.h"

#define NODE_LIMIT (UINT32_C(1) << 21)
/* So much of each array comes in small pages. */
#define SMALL_ARRAY_BYTES (64 * PTD_KIB)
#define CACHE_LINE_BYTES 64
#define FUSE_DEPTH 8
#define BUCKET_SHIFT 5
/* A file that is mapped in many different chunks counts many times. */
#define REGIONS_LIMIT_BYTES (4 * PTD_GIB)

/* A piece of a file that some process maps. Its nodes are chained in buckets of nearby offsets. */
typedef struct ptd_graph_region {
        const uint8_t *code;
        uint64_t offset, size;
        uint32_t same_code; /* another region that starts at the same byte, plus 1 */
        uint32_t *buckets;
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
        if (!graph->nodes || !graph->blocks || !graph->chain)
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

static int find_region(ptd_graph *graph, const ptd_code_range *range) {
        ptd_map_entry *entry = ptd_map_ensure(&graph->region_by_code, (uintptr_t) range->code);
        region made = { .code = range->code, .offset = range->start - range->bias, .size = range->size };
        region *added;

        if (!entry)
                return -ENOMEM;
        for (uint32_t i = entry->number; i != 0; i = graph->regions[i - 1].same_code)
                if (graph->regions[i - 1].size == made.size && graph->regions[i - 1].offset == made.offset)
                        return i - 1;

        if (made.size > REGIONS_LIMIT_BYTES - graph->region_bytes)
                return -EFBIG;
        graph->region_bytes += made.size;

        made.same_code = entry->number;
        made.buckets = calloc((made.size >> BUCKET_SHIFT) + 1, sizeof(*made.buckets));
        added = made.buckets ? PTD_APPEND(graph->regions, graph->n_regions) : NULL;
        if (!added) {
                free(made.buckets);
                return -ENOMEM;
        }
        *added = made;
        entry->number = graph->n_regions;
        return graph->n_regions - 1;
}

static uint32_t new_node(ptd_graph *graph, uint32_t region_number, uint64_t offset) {
        if (graph->count == graph->capacity)
                return PTD_NO_NODE;
        graph->blocks[graph->count] = (ptd_block){ .offset = offset, .region = region_number };
        return graph->count++;
}

static uint32_t find_node(ptd_graph *graph, uint32_t region_number, uint64_t offset) {
        region *r = &graph->regions[region_number];
        uint64_t at = offset - r->offset;
        uint32_t *bucket, node;

        if (at >= r->size)
                return new_node(graph, region_number, offset);

        bucket = &r->buckets[at >> BUCKET_SHIFT];
        for (node = *bucket; node != PTD_NO_NODE; node = graph->chain[node])
                if (graph->blocks[node].offset == offset)
                        return node;

        node = new_node(graph, region_number, offset);
        if (node != PTD_NO_NODE)
                graph->chain[node] = PTD_EXCHANGE(*bucket, node);
        return node;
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

static ptd_node describe(ptd_graph *graph, ptd_block *block) {
        const region *r = &graph->regions[block->region];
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
                node.returns_to = find_node(graph, block->region, end);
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
                block->successor = find_node(graph, block->region, end + block->displacement);
                node.ways[0] = PTD_LINK_STOP | block->successor << PTD_LINK_SHIFT;
                if (block->successor != PTD_NO_NODE)
                        node.kind = PTD_NODE_DIRECT;
        }
        return node;
}

/* Appends the node that a direct one leads to. */
static void fuse(ptd_node *node, const ptd_node *next) {
        if (next->kind < PTD_NODE_BRANCH || next->kind > PTD_NODE_DIRECT ||
            (node->returns_to != PTD_NO_NODE && next->returns_to != PTD_NO_NODE) ||
            node->count + next->count > PTD_NODE_LIMIT_INSTRUCTIONS)
                return;

        node->ways[0] = next->kind == PTD_NODE_DIRECT ? next->ways[0] : 0;
        node->returns_to |= next->returns_to;
        node->count += next->count;
        node->kind = next->kind;
}

static void build(ptd_graph *graph, uint32_t number, unsigned depth) {
        ptd_node *shared = &graph->nodes[number], node;

        /* A block with instructions but no kind is being built further up: the jumps form a loop. */
        if (shared->kind != PTD_NODE_UNBUILT || graph->blocks[number].count > 0)
                return;

        node = describe(graph, &graph->blocks[number]);
        if (node.kind == PTD_NODE_DIRECT && depth < FUSE_DEPTH) {
                build(graph, ptd_node_next(&node, false), depth + 1);
                fuse(&node, &graph->nodes[ptd_node_next(&node, false)]);
        }

        __atomic_store_n(&shared->ways[0], node.ways[0], __ATOMIC_RELAXED);
        shared->no_way = PTD_LINK_NO_WAY;
        shared->returns_to = node.returns_to;
        shared->count = node.count;
        __atomic_store_n(&shared->kind, node.kind, __ATOMIC_RELEASE);
}

void ptd_graph_build(ptd_graph *graph, uint32_t node) {
        pthread_mutex_lock(&graph->lock);
        build(graph, node, 0);
        pthread_mutex_unlock(&graph->lock);
}

const ptd_block *ptd_graph_last_block(const ptd_graph *graph, uint32_t node) {
        const ptd_block *block = &graph->blocks[node];

        for (unsigned left = graph->nodes[node].count; left > block->count;) {
                left -= block->count;
                block = &graph->blocks[block->successor];
        }
        return block;
}

bool ptd_graph_decides_soon(ptd_graph *graph, uint32_t node) {
        for (unsigned i = 1; i < PTD_SOON_NODES && ptd_node_kind_of(&graph->nodes[node]) == PTD_NODE_DIRECT;
             i++) {
                node = ptd_node_next(&graph->nodes[node], false);
                if (ptd_node_kind_of(&graph->nodes[node]) == PTD_NODE_UNBUILT)
                        ptd_graph_build(graph, node);
        }
        return ptd_node_has_code(&graph->nodes[node]) && graph->nodes[node].kind != PTD_NODE_DIRECT;
}

uint32_t ptd_graph_link(ptd_graph *graph, uint32_t node, bool taken) {
        const ptd_block *block = ptd_graph_last_block(graph, node);
        uint32_t next, way;

        pthread_mutex_lock(&graph->lock);
        next = find_node(graph, block->region,
                         block->offset + block->size + (taken ? block->displacement : 0));
        if (next != PTD_NO_NODE)
                build(graph, next, 0);
        way = next << PTD_LINK_SHIFT |
              (next != PTD_NO_NODE && graph->nodes[node].returns_to != PTD_NO_NODE ? PTD_LINK_STOP : 0);
        /* A branch to the next instruction never counts as taken, so that link must be there. */
        if (block->displacement == 0)
                __atomic_store_n(&graph->nodes[node].ways[0], way, __ATOMIC_RELEASE);
        __atomic_store_n(&graph->nodes[node].ways[taken], way, __ATOMIC_RELEASE);
        pthread_mutex_unlock(&graph->lock);
        return next;
}

uint32_t ptd_graph_find(ptd_graph *graph, const ptd_code_range *range, uint64_t address) {
        uint32_t node = PTD_NO_NODE;
        int region_number;

        pthread_mutex_lock(&graph->lock);
        region_number = find_region(graph, range);
        if (region_number >= 0)
                node = find_node(graph, region_number, address - range->bias);
        pthread_mutex_unlock(&graph->lock);
        return node;
}
