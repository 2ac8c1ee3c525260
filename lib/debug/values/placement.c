#include "lib/debug/values/placement.h"

#include "lib/base/bisect.h"

#define PAGE_BITS 12
#define MAX_LISTED_PAGES 256
/* A proof that needs to look at more stores than this is given up, so that all of them take linear time. */
#define MAX_CHECKS 128
#define ANY_THREAD UINT32_MAX

ptd_instant ptd_access_instant(const ptd_memory *memory, size_t access) {
        const ptd_memory_access *a = &memory->model->accesses[access];

        return (ptd_instant){ access, access + 1, a->thread, ptd_model_time_ns(memory->model, a->step),
                              false };
}

uint8_t ptd_bytes_in_word(uint64_t word, uint64_t address, uint64_t size) {
        uint64_t first = address > word ? address - word : 0, skipped = word > address ? word - address : 0;

        if (first >= PTD_WORD_BYTES || skipped >= size)
                return 0;
        return ptd_low_bits(PTD_MIN(size - skipped, PTD_WORD_BYTES)) << first;
}

/* Accesses are mostly placed and looked up near the last one, so the search starts there. */
static void seek_from(ptd_memory *memory, ptd_map_entry *entry, size_t access, uint32_t ret[static 2]) {
        const ptd_cell *cells = memory->cells;
        uint32_t later = entry ? entry->number : 0, earlier = cells[later].neighbours[PTD_BACKWARD];

        while (later != 0 && cells[later].access < access) {
                earlier = later;
                later = cells[later].neighbours[PTD_FORWARD];
        }
        while (earlier != 0 && cells[earlier].access >= access) {
                later = earlier;
                earlier = cells[earlier].neighbours[PTD_BACKWARD];
        }
        ret[PTD_BACKWARD] = earlier;
        ret[PTD_FORWARD] = later;
        if (entry)
                entry->number = later ?: earlier;
}

void ptd_memory_seek(ptd_memory *memory, uint64_t word, size_t access, uint32_t ret[static 2]) {
        seek_from(memory, ptd_map_find(&memory->words, word), access, ret);
}

static bool add_cell(ptd_memory *memory, size_t access, uint64_t word, uint8_t bytes) {
        ptd_map_entry *entry = ptd_map_ensure(&memory->words, word);
        ptd_cell *cell = entry ? PTD_APPEND(memory->cells, memory->n_cells) : NULL;

        if (!cell)
                return false;
        *cell = (ptd_cell){ .access = access, .bytes = bytes };
        seek_from(memory, entry, access, cell->neighbours);
        for (size_t side = 0; side < 2; side++)
                if (cell->neighbours[side] != 0)
                        memory->cells[cell->neighbours[side]].neighbours[!side] = memory->n_cells - 1;
        entry->number = memory->n_cells - 1;
        return true;
}

static bool list_block(ptd_block_list *list, size_t access) {
        size_t at;

        if (!list || !PTD_APPEND(list->accesses, list->count))
                return false;
        at = PTD_BISECT(i, 0, list->count - 1, list->accesses[i] < access);
        memmove(list->accesses + at + 1, list->accesses + at,
                (list->count - 1 - at) * sizeof(*list->accesses));
        list->accesses[at] = access;
        return true;
}

static bool add_block(ptd_memory *memory, size_t access, uint64_t address, uint64_t size) {
        if (size >> PAGE_BITS >= MAX_LISTED_PAGES || address + size < address)
                return list_block(&memory->large_blocks, access);

        for (uint64_t page = address >> PAGE_BITS; size > 0 && page <= (address + size - 1) >> PAGE_BITS;
             page++) {
                ptd_map_entry *entry = ptd_map_ensure(&memory->pages, page);

                if (entry && !entry->pointer)
                        entry->pointer = calloc(1, sizeof(ptd_block_list));
                if (!entry || !list_block(entry->pointer, access))
                        return false;
        }
        return true;
}

void ptd_memory_place(ptd_memory *memory, size_t access, uint64_t address, uint64_t size) {
        const ptd_memory_access *a = &memory->model->accesses[access];
        ptd_placement *placement = &memory->placements[access];
        uint64_t word = address & -PTD_WORD_BYTES;
        uint8_t rest = ptd_bytes_in_word(word + PTD_WORD_BYTES, address, a->size);

        placement->address = address;
        if (ptd_access_is_block(a)) {
                placement->size = size;
                placement->placed = add_block(memory, access, address, size);
        } else {
                placement->cell = memory->n_cells;
                placement->placed =
                        add_cell(memory, access, word, ptd_bytes_in_word(word, address, a->size)) &&
                        (rest == 0 || add_cell(memory, access, word + PTD_WORD_BYTES, rest));
        }
        memory->model->solver.failed |= !placement->placed;
        if (memory->next_loose && memory->next_loose[access] == access)
                memory->next_loose[access] = access + 1;
}

bool ptd_memory_touches(const ptd_memory *memory, size_t access, uint64_t address, uint64_t size) {
        const ptd_memory_access *a = &memory->model->accesses[access];
        const ptd_placement *placement = &memory->placements[access];
        uint64_t extent = ptd_access_is_block(a) ? placement->size : a->size;

        return placement->placed && extent > 0 &&
               (address - placement->address < extent || placement->address - address < size);
}

/* Stores that may have changed some bytes of a word. */
typedef struct store_query {
        size_t from, to;
        uint32_t except_thread;
        uint64_t word;
        uint8_t bytes;
} store_query;

static size_t last_in_list(const ptd_memory *memory, const ptd_block_list *list, const store_query *q) {
        for (size_t k = list ? PTD_BISECT(i, 0, list->count, list->accesses[i] < q->to) : 0;
             k-- > 0 && list->accesses[k] >= q->from;) {
                const ptd_placement *block = &memory->placements[list->accesses[k]];

                if (ptd_bytes_in_word(q->word, block->address, block->size) & q->bytes &&
                    memory->model->accesses[list->accesses[k]].thread != q->except_thread)
                        return list->accesses[k];
        }
        return SIZE_MAX;
}

static size_t last_block(const ptd_memory *memory, const store_query *q) {
        size_t small = last_in_list(memory, ptd_map_get(&memory->pages, q->word >> PAGE_BITS), q);
        size_t large = last_in_list(memory, &memory->large_blocks, q);

        return small == SIZE_MAX || (large != SIZE_MAX && large > small) ? large : small;
}

size_t ptd_memory_find_block(const ptd_memory *memory, size_t from, size_t to, uint64_t word,
                             uint8_t bytes) {
        return last_block(memory, &(store_query){ from, to, ANY_THREAD, word, bytes });
}

static size_t next_loose(ptd_memory *memory, size_t access) {
        uint32_t *next = memory->next_loose;

        while (next[access] != access)
                access = next[access] = next[next[access]];
        return access;
}

/* The known bits of its address may still keep a store away from the word. */
static bool may_hit(const ptd_memory *memory, const ptd_memory_access *store, uint64_t word) {
        ptd_bits address = ptd_memory_bits(memory, store->address);
        uint64_t extent = store->size, start = address.value + store->displacement;

        if (ptd_access_is_block(store) &&
            __builtin_mul_overflow(extent, ptd_bits_max(ptd_memory_bits(memory, store->count), 64), &extent))
                return true;
        if (__builtin_add_overflow(extent, ~address.known, &extent))
                return true;
        return store->address == PTD_NO_TERM || word - start < extent || start - word < PTD_WORD_BYTES;
}

static bool has_loose_store(ptd_memory *memory, const store_query *q) {
        size_t n_checks = 0;

        for (size_t i = next_loose(memory, q->from); i < q->to; i = next_loose(memory, i + 1)) {
                const ptd_memory_access *store = &memory->model->accesses[i];

                if (++n_checks > MAX_CHECKS ||
                    (store->thread != q->except_thread && may_hit(memory, store, q->word)))
                        return true;
        }
        return false;
}

static bool has_placed_store(ptd_memory *memory, const store_query *q) {
        uint32_t around[2];
        size_t n_checks = 0;

        ptd_memory_seek(memory, q->word, q->from, around);
        for (const ptd_cell *cell = &memory->cells[around[PTD_FORWARD]];
             cell != memory->cells && cell->access < q->to;
             cell = &memory->cells[cell->neighbours[PTD_FORWARD]]) {
                const ptd_memory_access *access = &memory->model->accesses[cell->access];

                if (++n_checks > MAX_CHECKS || (cell->bytes & q->bytes && access->kind != PTD_ACCESS_LOAD &&
                                                access->thread != q->except_thread))
                        return true;
        }
        return false;
}

static bool has_foreign_store(ptd_memory *memory, const store_query *q) {
        if (q->from >= q->to || (memory->turn_start[q->to - 1] <= q->from &&
                                 memory->model->accesses[q->from].thread == q->except_thread))
                return false;
        return has_loose_store(memory, q) || has_placed_store(memory, q) ||
               last_block(memory, q) != SIZE_MAX;
}

static size_t first_access_from(const ptd_model *model, uint64_t time_ns) {
        return PTD_BISECT(i, 0, model->n_accesses,
                          ptd_model_time_ns(model, model->accesses[i].step) < time_ns);
}

/* Whether another thread's store, which the order of the clock puts outside, may in truth lie inside. */
static bool may_race(ptd_memory *memory, ptd_instant from, ptd_instant to, uint64_t word, uint8_t bytes) {
        const ptd_model *model = memory->model;
        uint64_t earliest_ns = from.time_ns - PTD_MIN(from.time_ns, model->race_ns);
        uint64_t latest_ns = to.is_dump ? UINT64_MAX : to.time_ns + model->race_ns;
        size_t span = PTD_BISECT(i, 0, model->n_blind_spans, model->blind_spans[i].until_ns < earliest_ns);

        if (span < model->n_blind_spans && model->blind_spans[span].from_ns <= latest_ns)
                return true;
        if (model->dump->debuggee->n_threads == 1)
                return false;
        /* Other threads' steps from before the excerpt's first are missing. */
        if (model->excerpt.first > 0 && earliest_ns < ptd_model_time_ns(model, model->excerpt.first))
                return true;
        if (!to.is_dump && from.thread != to.thread && to.time_ns - from.time_ns <= model->race_ns)
                return true;

        return has_foreign_store(memory, &(store_query){ first_access_from(model, earliest_ns), from.before,
                                                         from.thread, word, bytes }) ||
               (!to.is_dump &&
                has_foreign_store(memory, &(store_query){ to.after, first_access_from(model, latest_ns + 1),
                                                          to.thread, word, bytes }));
}

bool ptd_memory_is_quiet(ptd_memory *memory, ptd_instant from, ptd_instant to, uint64_t word,
                         uint8_t bytes) {
        store_query between = { from.after, to.before, ANY_THREAD, word, bytes };

        if (from.before < memory->first_access)
                return false;
        if (memory->grade == PTD_PROVEN &&
            ((to.is_dump && memory->model->dump->later) || has_loose_store(memory, &between) ||
             may_race(memory, from, to, word, bytes)))
                return false;
        return last_block(memory, &between) == SIZE_MAX;
}
