/* Ties each load to what was stored or loaded at its address before, and the last access to the dump. An
 * access takes part once its address is known, and each tie may make more addresses known.
 *
 * At PTD_PROVEN, two accesses are tied only if nothing can have stored there in between. At PTD_ASSUMED,
 * stores to unknown addresses, and code that ran unseen, are taken to have missed. */
#pragma once

#include "lib/debug/values/placement.h"

/* guide may be NULL. Stores are placed where it has them, even if their addresses are not known yet. Clear
 * the memory on failure too. */
int ptd_memory_init(ptd_memory *memory, ptd_model *model, ptd_grade grade, const ptd_memory *guide);
void ptd_memory_clear(ptd_memory *memory);

/* Makes the ties that it can, going through the accesses in one direction. */
void ptd_memory_sweep(ptd_memory *memory, ptd_direction direction);

/* The aligned word at an address, as a thread would have found it before a step. */
ptd_bits ptd_memory_word(ptd_memory *memory, size_t thread, size_t step, uint64_t address);

/* The last access of any of up to 8 bytes before a step, or SIZE_MAX. */
size_t ptd_memory_last_access(ptd_memory *memory, size_t step, uint64_t address, unsigned size);
/* Whether nothing can have stored to those bytes between a store and a thread's step, if no store that has
 * been placed did. */
bool ptd_memory_undisturbed(ptd_memory *memory, size_t store, size_t thread, size_t step, uint64_t address,
                            unsigned size);
