/* Deferred TIPs. Any CPU may hold the target of an indirect branch back until the TNT packet in progress is
 * written, so that it comes after the bits of later branches (SDM, "Deferred TIPs"). A return's target is
 * never held back. The engines move each target to its place among the decisions as they meet its branch. */
#pragma once

#include "lib/decode/packets/parsed.h"

/* What the decoding of a segment has shown of the CPU's habit. */
typedef struct ptd_deferral {
        uint32_t n_prompt; /* targets that cut a TNT packet short, where they could have waited */
        bool seen;         /* a target was deferred, or one that was trusted not to be led astray */
} ptd_deferral;

/* Moves the target that follows a TNT packet before one of its bits. False if none follows. */
static inline bool ptd_decisions_undefer(uint8_t *bit) {
        size_t count = 1;

        while (bit[count] <= PTD_DECISION_TAKEN)
                count++;
        if (bit[count] != PTD_DECISION_TARGET)
                return false;

        for (; count > 0; count--)
                bit[count] = bit[count - 1] & PTD_DECISION_TAKEN;
        bit[0] = PTD_DECISION_TARGET;
        return true;
}

static inline bool ptd_deferral_is_prompt(const uint8_t *decisions, uint32_t at) {
        unsigned n_bits;

        if (at == 0 || !ptd_decision_is_bit(decisions[at - 1]) || !ptd_decision_is_bit(decisions[at + 1]))
                return false;
        n_bits = ptd_decisions_bits_before(decisions, 0, at, NULL);
        return n_bits != PTD_SHORT_TNT_BITS && n_bits != PTD_LONG_TNT_BITS;
}

/* For an indirect branch other than a return. Makes the decision that is due its target, if it has one. */
static inline void ptd_deferral_meet(ptd_deferral *deferral, uint8_t *decisions, uint32_t at) {
        if (decisions[at] == PTD_DECISION_TARGET)
                deferral->n_prompt += ptd_deferral_is_prompt(decisions, at);
        else if (ptd_decisions_undefer(decisions + at))
                deferral->seen = true;
}
