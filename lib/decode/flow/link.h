/* Most of the walker's time goes into passing nodes that only branch, where each one's place has to be
 * loaded from the one before. Links do that in the fewest instructions.
 *
 * They work in any table that has 16 bytes for each node: first a word for each way of its branch, and last
 * a word that is not positive. A positive way is a link: the offset of the next node in the table. All else
 * is for slower code. */
#pragma once

#include "lib/decode/packets/parsed.h"

#define PTD_LINK_SHIFT 4
/* Marks a way that needs more than a link. */
#define PTD_LINK_STOP (UINT32_C(1) << 31)
/* For the last byte of a node's 16. */
#define PTD_LINK_NO_WAY 0x80

/* For each value of a decision, the word of the table's first node that it selects. */
typedef struct ptd_link_ways {
        const uint8_t *words[2 * PTD_DECISION_FIRST];
} ptd_link_ways;

static inline ptd_link_ways ptd_link_ways_in(const void *table) {
        ptd_link_ways ways;

        for (unsigned decision = 0; decision < PTD_ELEMENTS(ways.words); decision++)
                ways.words[decision] = (const uint8_t *) table +
                                       sizeof(uint32_t) * (ptd_decision_is_bit(decision) ? decision & 1 : 3);
        return ways;
}

static PTD_ALWAYS_INLINE int32_t ptd_link_read(const ptd_link_ways *ways, unsigned decision,
                                               uint64_t offset) {
        return __atomic_load_n((const int32_t *) (ways->words[decision] + offset), __ATOMIC_ACQUIRE);
}

/* The item at an offset, in any array of 16 bytes for each node. */
#define PTD_LINK_ITEM(items, offset)                                                           \
        ({                                                                                     \
                _Static_assert(sizeof(*(items)) == 1 << PTD_LINK_SHIFT, "one offset for all"); \
                (const __typeof__(*(items)) *) ((const uint8_t *) (items) + (offset));         \
        })
