/* Where the accesses of a ptd_memory lie, and what may have stored between two of them. */
#pragma once

#include "lib/debug/values/model.h"

#define PTD_WORD_BYTES 8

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

/* A moment in the order of the accesses: one of them, the time before one, or the dump. */
typedef struct ptd_instant {
        size_t before, after; /* the accesses below before are earlier, and those from after on are later */
        uint32_t thread;
        uint64_t time_ns;
        bool is_dump;
} ptd_instant;

ptd_instant ptd_access_instant(const ptd_memory *memory, size_t access);

static inline bool ptd_access_is_block(const ptd_memory_access *access) {
        return access->kind >= PTD_ACCESS_BLOCK;
}

static inline ptd_bits ptd_memory_bits(const ptd_memory *memory, ptd_term term) {
        ptd_bits bits = ptd_solver_bits(&memory->model->solver, term);

        return memory->known ? (ptd_bits){ bits.value & memory->known[term], memory->known[term] } : bits;
}

/* The bytes of the aligned word that lie in a range, a bit for each. */
uint8_t ptd_bytes_in_word(uint64_t word, uint64_t address, uint64_t size);

/* size counts only for a block. */
void ptd_memory_place(ptd_memory *memory, size_t access, uint64_t address, uint64_t size);
/* Whether an access has been placed on any of these bytes. */
bool ptd_memory_touches(const ptd_memory *memory, size_t access, uint64_t address, uint64_t size);
/* The cells of a word that come just before an access, and from it on, by ptd_direction. 0 is none. */
void ptd_memory_seek(ptd_memory *memory, uint64_t word, size_t access, uint32_t ret[static 2]);
/* The last block in [from, to) that lies on any of a word's bytes, or SIZE_MAX. */
size_t ptd_memory_find_block(const ptd_memory *memory, size_t from, size_t to, uint64_t word, uint8_t bytes);

/* Whether, at the memory's grade, those bytes stayed the same from one instant to the other. No cell between
 * the two may be a store to them. */
bool ptd_memory_is_quiet(ptd_memory *memory, ptd_instant from, ptd_instant to, uint64_t word, uint8_t bytes);
