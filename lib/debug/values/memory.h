/* Ties each load to what was stored or loaded at its address before, and the last access to the dump. An
 * access takes part once its address is known, and each tie may make more addresses known.
 *
 * At PTD_PROVEN, two accesses are tied only if nothing can have stored there in between. At PTD_ASSUMED,
 * stores to unknown addresses, and code that ran unseen, are taken to have missed. */
#pragma once

#include "lib/debug/values/model.h"

/* The part of an access that lies in one aligned word. Each word has a list, in the order of the accesses.
 */
typedef struct ptd_cell {
        uint32_t access;
        uint32_t neighbours[2]; /* by ptd_direction; 0 is none */
        /* A bit for each byte of the word. */
        uint8_t bytes;
        uint8_t tied_back, tied_to_dump;
} ptd_cell;

typedef struct ptd_placement {
        uint64_t address;
        union {
                uint64_t size; /* of a block */
                uint32_t cell; /* the first; a second one is the next in number */
        };
        bool placed, watched;
} ptd_placement;

typedef struct ptd_block_list {
        uint32_t *accesses; /* sorted */
        size_t count;
} ptd_block_list;

typedef struct ptd_memory {
        ptd_model *model;
        ptd_grade grade;
        const uint64_t *known;     /* once set, the only bits of each term that count */
        ptd_placement *placements; /* one for each access */
        ptd_cell *cells;
        size_t n_cells;
        ptd_map words; /* to the cell that was used last */
        ptd_map pages; /* to the ptd_block_list of each */
        ptd_block_list large_blocks;
        size_t first_access; /* of the excerpt's first step */

        /* For proofs. */
        uint32_t *next_loose; /* leads to the next store that has not been placed */
        uint32_t *turn_start; /* the first of the accesses that one thread made in a row */
        size_t n_ties, n_contradictions;
} ptd_memory;

/* guide may be NULL. Stores are placed where it has them, even if their addresses are not known yet. Clear
 * the memory on failure too. */
int ptd_memory_init(ptd_memory *memory, ptd_model *model, ptd_grade grade, const ptd_memory *guide);
void ptd_memory_clear(ptd_memory *memory);

/* Makes the ties that it can, going through the accesses in one direction. */
void ptd_memory_sweep(ptd_memory *memory, ptd_direction direction);

/* The aligned word at an address, as a thread would have found it before a step. */
ptd_bits ptd_memory_word(ptd_memory *memory, size_t thread, size_t step, uint64_t address);

/* Whether an access has been placed on any of these bytes. */
bool ptd_memory_touches(const ptd_memory *memory, size_t access, uint64_t address, uint64_t size);
/* The last access of any of up to 8 bytes before a step, or SIZE_MAX. */
size_t ptd_memory_last_access(ptd_memory *memory, size_t step, uint64_t address, unsigned size);
/* Whether nothing can have stored to those bytes between a store and a thread's step, if no store that has
 * been placed did. */
bool ptd_memory_undisturbed(ptd_memory *memory, size_t store, size_t thread, size_t step, uint64_t address,
                            unsigned size);
