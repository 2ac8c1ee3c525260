#include "lib/debug/solver/solver.h"

#include "lib/base/array.h"

int ptd_solver_init(ptd_solver *solver) {
        *solver = (ptd_solver){ 0 };
        /* Number 0 stands for none. */
        return PTD_APPEND(solver->terms, solver->n_terms) &&
                               PTD_APPEND(solver->relations, solver->n_relations)
                       ? 0
                       : -ENOMEM;
}

void ptd_solver_clear(ptd_solver *solver) {
        free(solver->terms);
        free(solver->relations);
        free(solver->ready);
        free(solver->changes);
        ptd_map_clear(&solver->constants);
        *solver = (ptd_solver){ 0 };
}

ptd_term ptd_solver_term(ptd_solver *solver, unsigned width) {
        ptd_term_state *term = PTD_APPEND(solver->terms, solver->n_terms);

        solver->failed |= !term;
        if (!term)
                return PTD_NO_TERM;
        term->bits.known = ~ptd_low_bits(width);
        return solver->n_terms - 1;
}

ptd_term ptd_solver_constant(ptd_solver *solver, uint64_t value) {
        ptd_map_entry *entry = ptd_map_ensure(&solver->constants, value);

        solver->failed |= !entry;
        if (!entry)
                return PTD_NO_TERM;
        if (entry->number == PTD_NO_TERM && (entry->number = ptd_solver_term(solver, 0)) != PTD_NO_TERM)
                solver->terms[entry->number].bits.value = value;
        return entry->number;
}

static void update(ptd_solver *solver, ptd_term term, ptd_bits news) {
        ptd_bits *bits = &solver->terms[term].bits;
        ptd_term_change *change;

        solver->contradicted |= ((bits->value ^ news.value) & bits->known & news.known) != 0;
        if (solver->contradicted || !(news.known & ~bits->known) || term == PTD_NO_TERM)
                return;
        change = PTD_APPEND(solver->changes, solver->n_changes);
        solver->failed |= !change;
        if (!change)
                return;
        *change = (ptd_term_change){ term, bits->known };
        bits->value |= news.value & news.known;
        bits->known |= news.known;
}

static void apply(ptd_solver *solver, const ptd_relation *relation) {
        ptd_bits bits[4];

        for (size_t i = 0; i < 4; i++)
                bits[i] = solver->terms[relation->terms[i]].bits;

        if (relation->kind == PTD_RELATION_WATCH && ptd_bits_have(bits[1], 64)) {
                uint32_t *ready = PTD_APPEND(solver->ready, solver->n_ready);

                solver->failed |= !ready;
                if (ready)
                        *ready = relation->tag;
        }
        solver->contradicted |= !ptd_relation_apply(relation, bits);
        for (size_t i = 0; i < 4 && !solver->contradicted; i++)
                update(solver, relation->terms[i], bits[i]);
}

static void drop_relations(ptd_solver *solver, size_t n_kept) {
        while (solver->n_relations > n_kept) {
                const ptd_relation *relation = &solver->relations[--solver->n_relations];

                for (size_t i = 4; i-- > 0;)
                        if (solver->terms[relation->terms[i]].first_use == solver->n_relations * 4 + i)
                                solver->terms[relation->terms[i]].first_use = relation->next_use[i];
        }
}

/* The list of changes is both the work that is left and the way back. */
static bool conclude(ptd_solver *solver, size_t n_ready) {
        for (size_t i = 0; i < solver->n_changes && !solver->contradicted; i++)
                for (uint32_t use = solver->terms[solver->changes[i].term].first_use;
                     use != 0 && !solver->contradicted; use = solver->relations[use / 4].next_use[use % 4])
                        apply(solver, &solver->relations[use / 4]);

        if (solver->contradicted) {
                for (size_t i = solver->n_changes; i-- > 0;) {
                        ptd_bits *bits = &solver->terms[solver->changes[i].term].bits;

                        bits->known = solver->changes[i].known;
                        bits->value &= bits->known;
                }
                solver->n_ready = n_ready;
        }
        solver->n_changes = 0;
        return !PTD_EXCHANGE(solver->contradicted, false);
}

bool ptd_solver_relate(ptd_solver *solver, ptd_relation relation) {
        size_t number = solver->n_relations, n_ready = solver->n_ready;
        ptd_relation *added = PTD_APPEND(solver->relations, solver->n_relations);

        solver->failed |= !added;
        if (!added)
                return true;

        *added = relation;
        for (size_t i = 0; i < 4; i++) {
                ptd_term_state *term = &solver->terms[relation.terms[i]];

                /* A term that is known will not change. */
                if (relation.terms[i] != PTD_NO_TERM && !ptd_bits_have(term->bits, 64))
                        added->next_use[i] = PTD_EXCHANGE(term->first_use, number * 4 + i);
        }
        apply(solver, added);
        if (conclude(solver, n_ready))
                return true;
        drop_relations(solver, number);
        return false;
}

bool ptd_solver_assert(ptd_solver *solver, ptd_term term, ptd_bits bits) {
        update(solver, term, bits);
        return conclude(solver, solver->n_ready);
}

int ptd_solver_save(const ptd_solver *solver, ptd_knowledge *knowledge) {
        if (!knowledge->known)
                knowledge->known = calloc(solver->n_terms, sizeof(*knowledge->known));
        if (!knowledge->known)
                return -ENOMEM;
        for (size_t i = 0; i < solver->n_terms; i++)
                knowledge->known[i] = solver->terms[i].bits.known;
        knowledge->n_relations = solver->n_relations;
        return 0;
}

void ptd_solver_restore(ptd_solver *solver, const ptd_knowledge *knowledge) {
        drop_relations(solver, knowledge->n_relations);
        solver->n_ready = 0;
        for (size_t i = 0; i < solver->n_terms; i++) {
                solver->terms[i].bits.known = knowledge->known[i];
                solver->terms[i].bits.value &= knowledge->known[i];
        }
}

void ptd_knowledge_clear(ptd_knowledge *knowledge) {
        free(PTD_STEAL(knowledge->known));
}
