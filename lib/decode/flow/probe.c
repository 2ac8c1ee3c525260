#include "lib/decode/flow/probe.h"

#include "lib/decode/flow/deferral.h"
#include "lib/decode/flow/returns.h"
#include "lib/format/packet.h"

/* A wrong number of bits seldom outlives the next target. */
#define PROBE_DECISIONS 160
#define PROBE_INSTRUCTIONS 2000

typedef enum trial_outcome {
        GOES_ON,
        REFUTED,
        POSSIBLE, /* as far as it could be followed */
} trial_outcome;

typedef struct trial {
        const ptd_stretch *stretch;
        bool compresses_returns;
        uint64_t address;
        const uint64_t *target;
        uint8_t *decision;
        /* With room for the TNT packet in which the last decision lies, and its target. */
        uint8_t decisions[PROBE_DECISIONS + 2 * PTD_LONG_TNT_BITS + 2];
        ptd_returns returns;
} trial;

static trial_outcome take_return(trial *t) {
        unsigned decision = *t->decision++ & PTD_DECISION_MASK;
        bool knows_call = t->returns.depth > 0;

        if (knows_call)
                t->address = ptd_returns_pop(&t->returns).bias;
        if (decision == PTD_DECISION_TARGET) {
                t->address = *t->target++;
                return GOES_ON;
        }
        if (decision == PTD_DECISION_NOT_TAKEN || !t->compresses_returns)
                return REFUTED;
        return knows_call ? GOES_ON : POSSIBLE;
}

static trial_outcome take_decision(trial *t, const ptd_insn *insn) {
        if (*t->decision == PTD_DECISION_END)
                return t->stretch->end == PTD_ENDS_FAR_BRANCH && ptd_transfer_is_far(insn->transfer)
                               ? POSSIBLE
                               : REFUTED;
        if (insn->transfer == PTD_TRANSFER_RETURN)
                return take_return(t);

        if (insn->transfer == PTD_TRANSFER_BRANCH) {
                if (*t->decision == PTD_DECISION_TARGET)
                        return REFUTED;
                if (*t->decision++ & PTD_DECISION_TAKEN)
                        t->address += insn->displacement;
                return GOES_ON;
        }

        /* Where the packets break off, a deferred target is lost. */
        if (*t->decision != PTD_DECISION_TARGET && !ptd_decisions_undefer(t->decision))
                return t->stretch->end == PTD_ENDS_OPEN ? POSSIBLE : REFUTED;
        t->decision++;
        t->address = *t->target++;
        return GOES_ON;
}

static bool may_end_here(const trial *t) {
        ptd_stretch_end end = t->stretch->end;

        return *t->decision == PTD_DECISION_END &&
               (end == PTD_ENDS_OPEN || end == PTD_ENDS_FILTERED ||
                (end != PTD_ENDS_FAR_BRANCH && t->address == t->stretch->end_address));
}

static trial_outcome take_instruction(trial *t, ptd_code_view *view) {
        const ptd_code_range *range = ptd_code_view_find(view, t->address);
        uint64_t at = t->address - range->start;
        ptd_insn insn;

        if (may_end_here(t) || t->decision - t->decisions >= PROBE_DECISIONS || !range->code ||
            !ptd_insn_read(range->code + at, range->size - at, &insn) || insn.loads_cr3)
                return POSSIBLE;

        t->address += insn.length;
        if (ptd_transfer_pushes_return(insn.transfer, insn.displacement))
                ptd_returns_push(&t->returns, (ptd_node_ref){ .bias = t->address, .tag = view->tag });
        if (ptd_transfer_decides(insn.transfer))
                return take_decision(t, &insn);
        if (insn.transfer != PTD_TRANSFER_NONE)
                t->address += insn.displacement;
        return GOES_ON;
}

static bool is_possible(const ptd_parsed_segment *parsed, ptd_code_view *view, const ptd_run *run,
                        uint32_t end_bit, unsigned n_bits) {
        trial t;
        size_t n_later =
                PTD_MIN(run->stretch->end_decision - run->decision, sizeof(t.decisions) - n_bits - 1);
        trial_outcome result = GOES_ON;

        t.stretch = run->stretch;
        t.compresses_returns = !view->code_index->bundle->recording.no_return_compression;
        t.address = parsed->targets[run->target - 1];
        t.target = parsed->targets + run->target;
        t.decision = t.decisions;
        t.returns.top = t.returns.depth = t.returns.n_inherited = 0;
        memcpy(t.decisions, parsed->decisions + end_bit - n_bits, n_bits);
        memcpy(t.decisions + n_bits, parsed->decisions + run->decision, n_later);
        t.decisions[n_bits + n_later] = PTD_DECISION_END;

        for (unsigned i = 0; result == GOES_ON && i < PROBE_INSTRUCTIONS; i++)
                result = take_instruction(&t, view);
        return result != REFUTED;
}

int ptd_probe_deferred_bits(const ptd_parsed_segment *parsed, ptd_code_view *view, const ptd_run *run,
                            uint32_t end_bit, unsigned n_bits) {
        int found = -1;

        if (run->stretch->mode != PTD_MODE_64_BIT || run->stretch->changes_mode)
                return -1;

        for (unsigned count = 0; count <= n_bits; count++)
                if (is_possible(parsed, view, run, end_bit, count)) {
                        if (found >= 0)
                                return -1;
                        found = (int) count;
                }
        return found;
}
