/* Terms, which stand for the values that a program computed, and the relations between them. What is
 * learnt about one term spreads through the relations in both directions, bit by bit.
 *
 * Nothing here knows about instructions or memory. Running out of memory is remembered in `failed`. */
#pragma once

#include "lib/base/map.h"
#include "lib/debug/solver/bits.h"

typedef uint32_t ptd_term;
#define PTD_NO_TERM 0

/* Each holds for the low `width` bits of its terms. */
typedef enum ptd_relation_kind {
        PTD_RELATION_FIELD,  /* the bits of out from `to` on are those of a from `from` on */
        PTD_RELATION_EXTEND, /* out is a, whose sign bit is number `from`, sign-extended */
        PTD_RELATION_ADD,
        PTD_RELATION_AND,
        PTD_RELATION_OR,
        PTD_RELATION_XOR,
        PTD_RELATION_MULTIPLY,
        PTD_RELATION_SHIFT_LEFT, /* by b, which is masked as x86 does it */
        PTD_RELATION_SHIFT_RIGHT,
        PTD_RELATION_SHIFT_SIGNED,
        PTD_RELATION_ROTATE_LEFT,
        PTD_RELATION_EQUAL, /* bit 0 of out says whether a and b compare so, or with `to` whether they do not
                             */
        PTD_RELATION_BELOW,
        PTD_RELATION_LESS,
        PTD_RELATION_SELECT,   /* out is a if bit 0 of c is set, and else b */
        PTD_RELATION_LOW_BITS, /* out is as many of a's lowest bits as the lowest byte of b says */
        PTD_RELATION_TRAILING_ZEROS,
        /* These hold for each of the eight bytes. A mask has a bit for each, from bit `from` on. */
        PTD_RELATION_BYTES_EQUAL,  /* out is a mask, and `to` negates it */
        PTD_RELATION_BYTE_SIGNS,   /* out is a mask */
        PTD_RELATION_BYTES_SELECT, /* c is a mask */
        PTD_RELATION_BYTES_LEAST,
        /* These only give out, once their inputs are known. `to` makes the first two signed. */
        PTD_RELATION_HIGH_PRODUCT,
        PTD_RELATION_QUOTIENT, /* of c:a and b */
        PTD_RELATION_LEADING_ZEROS,
        PTD_RELATION_POPULATION,
        PTD_RELATION_WATCH, /* adds `tag` to `ready` once a is known */
} ptd_relation_kind;

typedef struct ptd_relation {
        uint8_t kind, width, from, to;
        union {
                struct {
                        ptd_term out, a, b, c;
                };
                ptd_term terms[4];
        };
        union {
                uint32_t next_use[4]; /* of each term */
                uint32_t tag;         /* in the place of out's, which a watch lacks */
        };
} ptd_relation;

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
