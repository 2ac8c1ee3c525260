/* Terms, which stand for the values that a program computed, and the relations between them. What is
 * learnt about one term spreads through the relations in both directions, bit by bit.
 *
 * Nothing here knows about instructions or memory. Running out of memory is remembered in `failed`. */
#pragma once

#include "lib/base/map.h"
#include "lib/debug/solver/rules.h"

typedef struct ptd_term_state {
        ptd_bits bits;
        uint32_t first_use; /* a relation's number times 4, plus the term's place in it */
        /* What gave it its value: a relation's number, PTD_LOADED and a tag, or 0. */
        uint32_t definition;
} ptd_term_state;

#define PTD_LOADED (UINT32_C(1) << 31)

typedef struct ptd_term_change {
        ptd_term term;
        uint64_t known; /* before */
} ptd_term_change;

typedef struct ptd_solver {
        ptd_term_state *terms;
        size_t n_terms;
        ptd_relation *relations;
        size_t n_relations;
        ptd_map constants;
        uint32_t *ready;
        size_t n_ready;

        ptd_term_change *changes; /* of the attempt that is under way */
        size_t n_changes;
        bool contradicted, failed;
} ptd_solver;

/* All that was known at some point. */
typedef struct ptd_knowledge {
        uint64_t *known; /* for each term */
        size_t n_relations;
} ptd_knowledge;

int ptd_solver_init(ptd_solver *solver);
void ptd_solver_clear(ptd_solver *solver);

/* A new term, of which only the bits from width on are known: they are zero. */
ptd_term ptd_solver_term(ptd_solver *solver, unsigned width);
ptd_term ptd_solver_constant(ptd_solver *solver, uint64_t value);

static inline ptd_bits ptd_solver_bits(const ptd_solver *solver, ptd_term term) {
        return solver->terms[term].bits;
}

/* These draw all conclusions. If that leads to a contradiction, they change nothing and return false. */
bool ptd_solver_relate(ptd_solver *solver, ptd_relation relation);
bool ptd_solver_assert(ptd_solver *solver, ptd_term term, ptd_bits bits);

/* Saves over what was saved before. No term may be made afterwards. */
int ptd_solver_save(const ptd_solver *solver, ptd_knowledge *knowledge);
void ptd_solver_restore(ptd_solver *solver, const ptd_knowledge *knowledge);
void ptd_knowledge_clear(ptd_knowledge *knowledge);
