#include "daemon/capture/trigger/crash-shape.h"

/* A faulting instruction tells one bug from another, with a caller in case it is memcpy()'s. An abort, a
 * panic or an exit always ends in the same place, many frames below the program's own. */
#define FAULT_CALLERS 1
#define OTHER_CALLERS 16

/* False if the address is not code. */
static bool mix_place(uint64_t *hash, const ptd_known_process *process, uint64_t address) {
        const ptd_region *region = ptd_address_space_find(&process->space, address);

        if (!region)
                return false;
        for (const char *c = ptd_region_code(region)->path; *c; c++)
                *hash = ptd_shape_mix(*hash, (uint8_t) *c);
        if (!ptd_streq(ptd_region_code(region)->path, "//anon"))
                *hash = ptd_shape_mix(*hash, address - region->start + region->offset);
        return true;
}

/* The two stacks lie at any distance from each other. */
static uint32_t slot_of(const ptd_raw_state *state, uint64_t address) {
        bool second = address >= state->stacks[1].start && address < state->stacks[1].end;

        return 2 * (address - (second ? state->stacks[1].start : state->registers.values[PTD_REGISTER_SP])) +
               second;
}

void ptd_crash_shape_init(ptd_crash_shape *shape, const ptd_trigger_record *trigger,
                          const ptd_known_process *process, const ptd_raw_state *state) {
        *shape = (ptd_crash_shape){ .end = ptd_shape_mix(PTD_SHAPE_HASH_START, trigger->signal),
                                    .n_callers = trigger->signal_code ? FAULT_CALLERS : OTHER_CALLERS };
        if (!process)
                return;
        for (const char *c = process->name; *c; c++)
                shape->end = ptd_shape_mix(shape->end, (uint8_t) *c);
        mix_place(&shape->end, process, trigger->address);

        for (size_t i = 0; state && i < state->n_words && shape->n_words < PTD_SHAPE_WORDS; i++) {
                const ptd_stack_word *word = &state->words[i];
                uint64_t place = PTD_SHAPE_HASH_START;

                if (mix_place(&place, process, word->value))
                        shape->words[shape->n_words++] =
                                (ptd_code_word){ word->address, slot_of(state, word->address), place };
        }
}
