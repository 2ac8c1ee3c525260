/* Where the accesses of a ptd_memory lie, and what may have stored between two of them. For memory.c. */
#pragma once

#include "lib/debug/values/memory.h"

#define PTD_WORD_BYTES 8

/* A moment in the order of the accesses: one of them, the time before one, or the dump. */
typedef struct ptd_instant {
        size_t before, after; /* the accesses below before are earlier, and those from after on are later */
        uint32_t thread;
        uint64_t time_ns;
        bool is_dump;
} ptd_instant;

ptd_instant ptd_access_instant(const ptd_memory *memory, size_t access);

static inline bool ptd_access_is_block(const ptd_access *access) {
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
/* The cells of a word that come just before an access, and from it on, by ptd_direction. 0 is none. */
void ptd_memory_seek(ptd_memory *memory, uint64_t word, size_t access, uint32_t ret[static 2]);
/* The last block in [from, to) that lies on any of a word's bytes, or SIZE_MAX. */
size_t ptd_memory_find_block(const ptd_memory *memory, size_t from, size_t to, uint64_t word, uint8_t bytes);

/* Whether, at the memory's grade, those bytes stayed the same from one instant to the other. No cell between
 * the two may be a store to them. */
bool ptd_memory_is_quiet(ptd_memory *memory, ptd_instant from, ptd_instant to, uint64_t word, uint8_t bytes);
