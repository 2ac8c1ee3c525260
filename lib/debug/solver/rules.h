/* The kinds of relation, and what each says about its terms. */
#pragma once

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

/* bits has what is known of out, a, b and c, and gets what follows. Returns false if the relation cannot
 * hold. */
bool ptd_relation_apply(const ptd_relation *relation, ptd_bits bits[static 4]);
