#include "lib/debug/values/past.h"

#include <inttypes.h>

#include "lib/base/bisect.h"
#include "lib/debug/values/build.h"

/* Each takes time in proportion to the steps, and finds less than the one before. */
#define MAX_PROVING_ROUNDS 6
#define ASSUMING_ROUNDS 3
#define GROWTH 4
/* From a call to its function, through the PLT and perhaps the dynamic linker. */
#define MAX_STUB_STEPS 10000
#define MAX_CALL_BYTES 15

void ptd_past_free(ptd_past *past) {
        if (!past)
                return;
        PTD_FOREACH(memory, past->memories, PTD_ELEMENTS(past->memories))
                ptd_memory_clear(memory);
        ptd_knowledge_clear(&past->proven);
        ptd_model_clear(&past->model);
        free(past);
}

/* Gives the threads whose dumped registers have this grade those registers at the end. */
static int anchor(ptd_model *model, ptd_grade grade, ptd_error *err) {
        const ptd_dump *dump = model->dump;

        for (size_t i = 0; i < dump->debuggee->n_threads; i++)
                for (unsigned number = 0; dump->threads[i].grade == grade && number < PTD_MODELLED_REGISTERS;
                     number++) {
                        const struct user_regs_struct *registers = &dump->threads[i].registers;
                        uint64_t value = number == PTD_REGISTER_FS_BASE
                                                 ? registers->fs_base
                                                 : ptd_dumped_register(registers, number);
                        ptd_term term = ptd_model_register(model, i, model->excerpt.n_steps, number);

                        if (!ptd_solver_assert(&model->solver, term, ptd_bits_exact(value)) && i == 0)
                                return ptd_error_set(err, -ESTALE,
                                                     "The core dump is of another moment: the last "
                                                     "instructions of thread %" PRId64
                                                     " cannot have left the registers that it has there",
                                                     ptd_thread_tid(dump->debuggee->threads[i].thread));
                }
        return 0;
}

static int prove(ptd_past *past) {
        ptd_memory *memory = &past->memories[PTD_PROVEN];
        ptd_solver *solver = &past->model.solver;

        if (ptd_solver_save(solver, &past->proven) < 0 ||
            ptd_memory_init(memory, &past->model, PTD_PROVEN, NULL) < 0)
                return -ENOMEM;

        for (size_t round = 0, n_ties = SIZE_MAX; round < MAX_PROVING_ROUNDS && n_ties != memory->n_ties;
             round++) {
                n_ties = memory->n_ties;
                ptd_memory_sweep(memory, PTD_BACKWARD);
                ptd_memory_sweep(memory, PTD_FORWARD);
        }

        past->unsound = memory->n_contradictions > 0;
        if (past->unsound)
                ptd_solver_restore(solver, &past->proven);
        else if (ptd_solver_save(solver, &past->proven) < 0)
                return -ENOMEM;
        memory->known = past->proven.known;
        return 0;
}

/* A store's address often becomes known only through ties that assumed that it had missed. So each round
 * starts over, with the stores where the last one found them. */
static int assume(ptd_past *past, ptd_error *err) {
        ptd_memory *memory = &past->memories[PTD_ASSUMED];

        for (size_t round = 0; round < ASSUMING_ROUNDS; round++) {
                PTD_AUTO(ptd_memory_clear) ptd_memory guide = PTD_EXCHANGE(*memory, (ptd_memory){ 0 });
                int r;

                ptd_solver_restore(&past->model.solver, &past->proven);
                r = anchor(&past->model, PTD_ASSUMED, err);
                if (r < 0)
                        return r;
                PTD_FOREACH(same, past->model.assumptions, past->model.n_assumptions)
                        ptd_solver_relate(
                                &past->model.solver,
                                (ptd_relation){ PTD_RELATION_FIELD, 64, .out = same->a, .a = same->b });
                if (ptd_memory_init(memory, &past->model, PTD_ASSUMED, round > 0 ? &guide : NULL) < 0)
                        return ptd_error_oom(err);
                ptd_memory_sweep(memory, PTD_BACKWARD);
                ptd_memory_sweep(memory, PTD_FORWARD);
        }
        return past->model.solver.failed ? ptd_error_oom(err) : 0;
}

int ptd_past_new(const ptd_dump *dump, size_t n_steps, ptd_past **ret, ptd_error *err) {
        PTD_AUTO(ptd_past_freep) ptd_past *past = calloc(1, sizeof(*past));
        int r;

        if (!past)
                return ptd_error_oom(err);
        past->n_wanted = n_steps;
        r = ptd_model_build(&past->model, dump, n_steps, err) ?: anchor(&past->model, PTD_PROVEN, err);
        if (r < 0)
                return r;
        r = prove(past) < 0 ? ptd_error_oom(err) : assume(past, err);
        if (r < 0)
                return r;
        *ret = PTD_STEAL(past);
        return 0;
}

int ptd_past_extend(ptd_past **past, ptd_error *err) {
        ptd_past *longer;
        int r;

        if ((*past)->model.excerpt.whole || (*past)->n_wanted >= PTD_PAST_MAX_STEPS)
                return 0;
        r = ptd_past_new((*past)->model.dump, PTD_MIN((*past)->n_wanted * GROWTH, PTD_PAST_MAX_STEPS),
                         &longer, err);
        if (r < 0)
                return r;
        ptd_past_free(PTD_EXCHANGE(*past, longer));
        return 1;
}

bool ptd_past_find(const ptd_past *past, size_t thread, uint64_t id, size_t *ret_step) {
        const ptd_excerpt *excerpt = &past->model.excerpt;
        const ptd_thread_model *t = &past->model.threads[thread];
        size_t k = PTD_BISECT(i, 0, t->n_steps, excerpt->steps[t->steps[i]].id < id);

        *ret_step = k < t->n_steps ? t->steps[k] : excerpt->n_steps;
        if (k == t->n_steps)
                return id == PTD_NO_ITEM;
        return excerpt->steps[*ret_step].id == id && *ret_step >= excerpt->first;
}

size_t ptd_past_event(const ptd_past *past) {
        const ptd_debuggee *d = past->model.dump->debuggee;
        size_t step;

        return ptd_past_find(past, 0, PTD_MIN(d->event.id, d->threads[0].end_id), &step) ? step : SIZE_MAX;
}

const ptd_excerpt_step *ptd_past_nearest(const ptd_past *past, size_t thread, uint64_t id,
                                         ptd_direction direction) {
        const ptd_excerpt_step *steps = past->model.excerpt.steps;
        const ptd_thread_model *t = &past->model.threads[thread];
        size_t k = PTD_BISECT(i, 0, t->n_steps, steps[t->steps[i]].id < id);

        /* With no step on its other side, the id may lie far outside. */
        if (k == 0 || k == t->n_steps)
                return NULL;
        return &steps[t->steps[direction == PTD_FORWARD ? k : k - 1]];
}

size_t ptd_past_call(const ptd_past *past, size_t thread, const ptd_tree_frame *frame) {
        const ptd_excerpt_step *steps = past->model.excerpt.steps;
        const ptd_thread_model *t = &past->model.threads[thread];
        size_t end = PTD_BISECT(i, 0, t->n_steps, steps[t->steps[i]].id < frame->from_id);

        for (size_t k = end; !frame[1].interrupted && k-- > 0 && end - k < MAX_STUB_STEPS;)
                if (steps[t->steps[k]].kind == PTD_EXCERPT_INSTRUCTION &&
                    frame[1].address - 1 - steps[t->steps[k]].address < MAX_CALL_BYTES)
                        return t->steps[k];
        return SIZE_MAX;
}

ptd_value ptd_past_term(const ptd_past *past, ptd_term term, unsigned width) {
        ptd_bits bits = ptd_solver_bits(&past->model.solver, term);

        if (!ptd_bits_have(bits, width))
                return (ptd_value){ 0 };
        bits.known = past->proven.known[term];
        return (ptd_value){ bits.value & ptd_low_bits(width),
                            ptd_bits_have(bits, width) ? PTD_PROVEN : PTD_ASSUMED };
}

ptd_value ptd_past_masked_off(const ptd_past *past, size_t store, uint64_t address, uint64_t size) {
        const ptd_solver *solver = &past->model.solver;
        const ptd_memory_access *a = &past->model.accesses[store];
        uint32_t definition = solver->terms[a->value].definition;
        const ptd_relation *relation = &solver->relations[definition & PTD_LOADED ? 0 : definition];
        ptd_value mask;

        if (!a->masked)
                return (ptd_value){ false, PTD_PROVEN };
        if (relation->kind != PTD_RELATION_BYTES_SELECT)
                return (ptd_value){ 0 };
        mask = ptd_past_term(past, relation->c, relation->from + 8);
        mask.value =
                mask.grade != PTD_UNKNOWN &&
                !(mask.value >> relation->from &
                  ptd_bytes_in_word(past->memories[PTD_ASSUMED].placements[store].address, address, size));
        return mask;
}

ptd_value ptd_past_register(const ptd_past *past, size_t thread, size_t step, unsigned number,
                            unsigned width) {
        return ptd_past_term(past, ptd_model_register(&past->model, thread, step, number), width);
}

ptd_value ptd_past_memory(ptd_past *past, size_t thread, size_t step, uint64_t address, unsigned size) {
        unsigned shift = 8 * (address % 8);
        bool at_dump = step == past->model.excerpt.n_steps && !past->model.dump->later;

        for (ptd_grade grade = past->unsound && !at_dump ? PTD_ASSUMED : PTD_PROVEN; grade > PTD_UNKNOWN;
             grade--) {
                ptd_bits bits = ptd_memory_word(&past->memories[grade], thread, step, address & -8), high;

                bits = (ptd_bits){ bits.value >> shift, bits.known >> shift };
                if (shift + 8 * size > 64) {
                        high = ptd_memory_word(&past->memories[grade], thread, step, (address & -8) + 8);
                        bits.value |= high.value << (64 - shift);
                        bits.known |= high.known << (64 - shift);
                }
                if (ptd_bits_have(bits, 8 * size))
                        return (ptd_value){ bits.value & ptd_low_bits(8 * size), grade };
        }
        return (ptd_value){ 0 };
}
