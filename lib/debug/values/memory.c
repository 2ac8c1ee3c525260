#include "lib/debug/values/memory.h"

#define ALL_BYTES 0xff

static uint64_t bits_of_bytes(uint8_t bytes) {
        uint64_t mask = 0;

        for (unsigned i = 0; i < PTD_WORD_BYTES; i++)
                if (bytes >> i & 1)
                        mask |= UINT64_C(0xff) << 8 * i;
        return mask;
}

/* Moves bits from where they are in a word at one address to where they are in a word at another. */
static ptd_bits move_bits(ptd_bits bits, uint64_t from, uint64_t to) {
        if ((int64_t) (from - to) >= 0)
                return (ptd_bits){ bits.value << 8 * (from - to), bits.known << 8 * (from - to) };
        return (ptd_bits){ bits.value >> 8 * (to - from), bits.known >> 8 * (to - from) };
}

static ptd_bits only_bytes(ptd_bits bits, uint8_t bytes) {
        uint64_t mask = bytes == ALL_BYTES ? UINT64_MAX : bits_of_bytes(bytes);

        return (ptd_bits){ bits.value & mask, bits.known & mask };
}

/* What an access says of some bytes of a word. */
static ptd_bits bits_in_word(const ptd_memory *memory, size_t access, uint64_t word, uint8_t bytes) {
        return only_bytes(move_bits(ptd_memory_bits(memory, memory->model->accesses[access].value),
                                    memory->placements[access].address, word),
                          bytes);
}

static bool has_value(const ptd_memory *memory, size_t access) {
        const ptd_memory_access *a = &memory->model->accesses[access];

        return a->value != PTD_NO_TERM && (a->kind != PTD_ACCESS_LIKELY_STORE || memory->grade < PTD_PROVEN);
}

static ptd_instant dump_instant(const ptd_memory *memory) {
        return (ptd_instant){ memory->model->n_accesses, memory->model->n_accesses, .is_dump = true };
}

/* Whether the dump has what the word held at a step, whatever was stored where. */
static bool is_constant(const ptd_memory *memory, const ptd_dumped_word *dumped, size_t step) {
        const ptd_model *model = memory->model;

        if (dumped->kind == PTD_MEMORY_CONSTANT)
                return ptd_model_time_ns(model, step) >= dumped->from_ns;
        return dumped->kind == PTD_MEMORY_PROTECTED && step >= model->mappings_settled;
}

static bool can_tie(const ptd_memory *memory, const ptd_dumped_word *dumped) {
        return memory->grade == PTD_PROVEN ? dumped->kind >= PTD_MEMORY_PRIVATE
                                           : dumped->kind != PTD_MEMORY_VOLATILE;
}

static void count_tie(ptd_memory *memory, bool held) {
        memory->n_ties++;
        memory->n_contradictions += !held;
}

/* A tie that leads to a contradiction is not made: some store must have come in between. */
static void tie(ptd_memory *memory, const ptd_cell *earlier, ptd_cell *load, uint64_t word, uint8_t bytes) {
        ptd_model *model = memory->model;
        ptd_dumped_word dumped;

        bytes &= ~load->tied_back;
        if (bytes == 0 || model->accesses[load->access].kind != PTD_ACCESS_LOAD ||
            !has_value(memory, earlier->access) ||
            !ptd_memory_is_quiet(memory, ptd_access_instant(memory, earlier->access),
                                 ptd_access_instant(memory, load->access), word, bytes))
                return;
        load->tied_back |= bytes;
        dumped = ptd_dump_word(model->dump, word);

        for (unsigned first, count; bytes != 0 && can_tie(memory, &dumped);
             bytes &= ~(ptd_low_bits(count) << first)) {
                first = __builtin_ctz(bytes);
                count = __builtin_ctz(~((unsigned) bytes >> first));
                count_tie(
                        memory,
                        ptd_solver_relate(
                                &model->solver,
                                (ptd_relation){
                                        .kind = PTD_RELATION_FIELD,
                                        .width = 8 * count,
                                        .from = 8 *
                                                (word + first - memory->placements[earlier->access].address),
                                        .to = 8 * (word + first - memory->placements[load->access].address),
                                        .out = model->accesses[load->access].value,
                                        .a = model->accesses[earlier->access].value,
                                }));
        }
}

/* last is the bytes that no later cell has. */
static void tie_to_dump(ptd_memory *memory, ptd_cell *cell, uint64_t word, uint8_t last) {
        const ptd_memory_access *access = &memory->model->accesses[cell->access];
        ptd_dumped_word dumped;
        uint8_t bytes;

        if (cell->tied_to_dump == cell->bytes || !has_value(memory, cell->access))
                return;
        dumped = ptd_dump_word(memory->model->dump, word);
        bytes = cell->bytes & dumped.present & ~cell->tied_to_dump;

        if (!is_constant(memory, &dumped, access->step) || access->kind != PTD_ACCESS_LOAD) {
                bytes &= last;
                if (bytes == 0 || !can_tie(memory, &dumped) ||
                    !ptd_memory_is_quiet(memory, ptd_access_instant(memory, cell->access),
                                         dump_instant(memory), word, bytes))
                        return;
        }
        if (bytes == 0)
                return;
        cell->tied_to_dump |= bytes;
        count_tie(memory, ptd_solver_assert(&memory->model->solver, access->value,
                                            move_bits(only_bytes(ptd_bits_exact(dumped.value), bytes), word,
                                                      memory->placements[cell->access].address)));
}

/* Ties an access to its neighbours on one side. Going backward, none from before `earliest` counts. */
static void tie_access(ptd_memory *memory, size_t access, ptd_direction direction, size_t earliest) {
        const ptd_placement *placement = &memory->placements[access];
        uint64_t word = placement->address & -PTD_WORD_BYTES;

        if (!placement->placed || ptd_access_is_block(&memory->model->accesses[access]) ||
            (direction == PTD_BACKWARD && memory->model->accesses[access].kind != PTD_ACCESS_LOAD))
                return;

        for (ptd_cell *cell = &memory->cells[placement->cell];
             cell < memory->cells + memory->n_cells && cell->access == access;
             cell++, word += PTD_WORD_BYTES) {
                uint8_t open = cell->bytes;

                for (ptd_cell *other = &memory->cells[cell->neighbours[direction]];
                     open != 0 && other != memory->cells && other->access >= earliest;
                     other = &memory->cells[other->neighbours[direction]]) {
                        if (direction == PTD_FORWARD)
                                tie(memory, cell, other, word, open & other->bytes);
                        else
                                tie(memory, other, cell, word, open & other->bytes);
                        open &= ~other->bytes;
                }
                if (direction == PTD_FORWARD)
                        tie_to_dump(memory, cell, word, open);
        }
}

/* Returns whether the access has been placed just now. */
static bool try_to_place(ptd_memory *memory, size_t access) {
        ptd_solver *solver = &memory->model->solver;
        const ptd_memory_access *a = &memory->model->accesses[access];
        ptd_bits address = ptd_solver_bits(solver, a->address), count = ptd_bits_exact(1);
        uint64_t size;

        if (memory->placements[access].placed || a->address == PTD_NO_TERM ||
            (a->kind == PTD_ACCESS_MAYBE && memory->grade < PTD_PROVEN))
                return false;
        if (ptd_access_is_block(a))
                count = ptd_solver_bits(solver, a->count);
        /* That is how a system call is told to leave an output out. */
        if (ptd_access_is_block(a) && ptd_bits_max(address, 64) == 0)
                count = ptd_bits_exact(0);

        if (ptd_bits_have(address, 64) && ptd_bits_have(count, 64)) {
                ptd_memory_place(memory, access, address.value + a->displacement,
                                 __builtin_mul_overflow(count.value, a->size, &size) ? UINT64_MAX : size);
                return true;
        }
        if (!PTD_EXCHANGE(memory->placements[access].watched, true)) {
                if (!ptd_bits_have(address, 64))
                        ptd_solver_relate(solver, (ptd_relation){ PTD_RELATION_WATCH, .a = a->address,
                                                                  .tag = access });
                if (!ptd_bits_have(count, 64))
                        ptd_solver_relate(
                                solver, (ptd_relation){ PTD_RELATION_WATCH, .a = a->count, .tag = access });
        }
        return false;
}

/* Places the accesses whose addresses have become known. An assumed tie is safer the more stores have been
 * placed around it, so none is made yet among the accesses before `reached`. */
static void place_ready(ptd_memory *memory, size_t reached) {
        ptd_solver *solver = &memory->model->solver;

        for (size_t done = 0; done < solver->n_ready;) {
                size_t first = done, end = solver->n_ready;

                for (size_t i = first; i < end; i++)
                        if (!try_to_place(memory, solver->ready[i]))
                                solver->ready[i] = UINT32_MAX;
                for (; done < end; done++) {
                        size_t access = solver->ready[done];

                        if (access == UINT32_MAX || access < reached)
                                continue;
                        tie_access(memory, access, PTD_BACKWARD, reached);
                        tie_access(memory, access, PTD_FORWARD, reached);
                }
        }
        solver->n_ready = 0;
}

void ptd_memory_sweep(ptd_memory *memory, ptd_direction direction) {
        size_t count = memory->model->n_accesses;

        place_ready(memory, count);
        for (size_t i = 0; i < count && !memory->model->solver.failed; i++) {
                size_t access = direction == PTD_FORWARD ? i : count - 1 - i;
                size_t reached = direction == PTD_BACKWARD && memory->grade < PTD_PROVEN ? access : 0;

                tie_access(memory, access, direction == PTD_FORWARD ? PTD_BACKWARD : PTD_FORWARD, 0);
                place_ready(memory, reached);
        }
}

static int prepare_proofs(ptd_memory *memory) {
        const ptd_model *model = memory->model;

        memory->next_loose = calloc(model->n_accesses + 1, sizeof(*memory->next_loose));
        memory->turn_start = calloc(model->n_accesses + 1, sizeof(*memory->turn_start));
        if (!memory->next_loose || !memory->turn_start)
                return -ENOMEM;

        for (size_t i = 0; i < model->n_accesses; i++) {
                bool same_turn = i > 0 && model->accesses[i].thread == model->accesses[i - 1].thread;

                memory->next_loose[i] = i + (model->accesses[i].kind == PTD_ACCESS_LOAD);
                memory->turn_start[i] = same_turn ? memory->turn_start[i - 1] : i;
        }
        memory->next_loose[model->n_accesses] = model->n_accesses;
        return 0;
}

int ptd_memory_init(ptd_memory *memory, ptd_model *model, ptd_grade grade, const ptd_memory *guide) {
        *memory = (ptd_memory){
                .model = model,
                .grade = grade,
                .placements = calloc(model->n_accesses + 1, sizeof(*memory->placements)),
                .first_access = ptd_model_first_access(model, model->excerpt.first),
        };
        if (!memory->placements || !PTD_APPEND(memory->cells, memory->n_cells) ||
            (grade == PTD_PROVEN && prepare_proofs(memory) < 0))
                return -ENOMEM;

        for (size_t i = 0; i < model->n_accesses; i++) {
                const ptd_placement *hint = guide ? &guide->placements[i] : NULL;

                if (!try_to_place(memory, i) && hint && hint->placed &&
                    model->accesses[i].kind != PTD_ACCESS_LOAD)
                        ptd_memory_place(memory, i, hint->address, hint->size);
        }
        return model->solver.failed ? -ENOMEM : 0;
}

void ptd_memory_clear(ptd_memory *memory) {
        PTD_MAP_FOREACH(ptd_block_list, list, &memory->pages) {
                free(list->accesses);
                free(list);
        }
        ptd_map_clear(&memory->pages);
        ptd_map_clear(&memory->words);
        free(memory->large_blocks.accesses);
        free(memory->placements);
        free(memory->cells);
        free(memory->next_loose);
        free(memory->turn_start);
        *memory = (ptd_memory){ 0 };
}

/* What the nearest cells on one side of an instant say of a word. Clears their bytes in *open. */
static ptd_bits read_side(ptd_memory *memory, ptd_instant now, uint64_t word, ptd_direction direction,
                          uint8_t *open) {
        ptd_bits result = { 0 };
        uint32_t around[2];

        ptd_memory_seek(memory, word, now.before, around);
        for (const ptd_cell *cell = &memory->cells[around[direction]]; *open != 0 && cell != memory->cells;
             cell = &memory->cells[cell->neighbours[direction]]) {
                ptd_instant then = ptd_access_instant(memory, cell->access);
                uint8_t bytes = *open & cell->bytes;
                ptd_bits bits;

                *open &= ~bytes;
                if (bytes == 0 || !has_value(memory, cell->access) ||
                    (direction == PTD_FORWARD
                             ? memory->model->accesses[cell->access].kind != PTD_ACCESS_LOAD ||
                                       !ptd_memory_is_quiet(memory, now, then, word, bytes)
                             : !ptd_memory_is_quiet(memory, then, now, word, bytes)))
                        continue;
                bits = bits_in_word(memory, cell->access, word, bytes);
                result = (ptd_bits){ result.value | bits.value, result.known | bits.known };
        }
        return result;
}

static ptd_instant instant_before(const ptd_model *model, size_t thread, size_t step) {
        size_t access =
                step < model->excerpt.n_steps ? ptd_model_first_access(model, step) : model->n_accesses;

        return (ptd_instant){ access, access, thread, ptd_model_time_ns(model, step), false };
}

ptd_bits ptd_memory_word(ptd_memory *memory, size_t thread, size_t step, uint64_t address) {
        const ptd_model *model = memory->model;
        ptd_instant now = instant_before(model, thread, step);
        ptd_dumped_word dumped = ptd_dump_word(model->dump, address);
        ptd_bits earlier, later, last;
        uint8_t open = ALL_BYTES;

        if (is_constant(memory, &dumped, step) || (step == model->excerpt.n_steps && !model->dump->later))
                return only_bytes(ptd_bits_exact(dumped.value), dumped.present);
        if (!can_tie(memory, &dumped))
                return (ptd_bits){ 0 };

        earlier = read_side(memory, now, address, PTD_BACKWARD, &open);
        open = ALL_BYTES;
        later = read_side(memory, now, address, PTD_FORWARD, &open);
        open &= dumped.present;
        if (open != 0 && ptd_memory_is_quiet(memory, now, dump_instant(memory), address, open)) {
                last = only_bytes(ptd_bits_exact(dumped.value), open);
                later = (ptd_bits){ later.value | last.value, later.known | last.known };
        }

        /* A store that could not be placed lies on one side or the other. */
        if ((earlier.value ^ later.value) & earlier.known & later.known)
                return (ptd_bits){ 0 };
        return (ptd_bits){ earlier.value | later.value, earlier.known | later.known };
}

size_t ptd_memory_last_access(ptd_memory *memory, size_t step, uint64_t address, unsigned size) {
        size_t access = instant_before(memory->model, 0, step).before, after_last = 0;

        for (uint64_t word = address & -PTD_WORD_BYTES; ptd_bytes_in_word(word, address, size) != 0;
             word += PTD_WORD_BYTES) {
                uint8_t bytes = ptd_bytes_in_word(word, address, size);
                size_t block = ptd_memory_find_block(memory, memory->first_access, access, word, bytes);
                const ptd_cell *cell;
                uint32_t around[2];

                ptd_memory_seek(memory, word, access, around);
                for (cell = &memory->cells[around[PTD_BACKWARD]];
                     cell != memory->cells && !(cell->bytes & bytes);)
                        cell = &memory->cells[cell->neighbours[PTD_BACKWARD]];
                if (cell != memory->cells && cell->access >= memory->first_access)
                        after_last = PTD_MAX(after_last, cell->access + (size_t) 1);
                after_last = PTD_MAX(after_last, block + 1);
        }
        return after_last - 1;
}

bool ptd_memory_undisturbed(ptd_memory *memory, size_t store, size_t thread, size_t step, uint64_t address,
                            unsigned size) {
        for (uint64_t word = address & -PTD_WORD_BYTES; ptd_bytes_in_word(word, address, size) != 0;
             word += PTD_WORD_BYTES) {
                ptd_dumped_word dumped = ptd_dump_word(memory->model->dump, word);

                if (!can_tie(memory, &dumped) ||
                    !ptd_memory_is_quiet(memory, ptd_access_instant(memory, store),
                                         instant_before(memory->model, thread, step), word,
                                         ptd_bytes_in_word(word, address, size)))
                        return false;
        }
        return true;
}
