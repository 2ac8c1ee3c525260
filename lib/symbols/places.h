/* A cache in front of ptd_symbols_locate(), for following a thread forward in time. */
#pragma once

#include "lib/symbols/symbols.h"

#define PTD_PLACES_BITS 13

typedef struct ptd_place {
        uint64_t address;
        uint64_t start, end; /* as in ptd_location */
        const ptd_function *function;
        uint32_t generation;
        bool entry;
        bool mapped;
        bool readable;
        bool retpoline; /* one begins here: a call whose return address is a trap for speculation */
} ptd_place;

/* Zero all but the symbols. */
typedef struct ptd_places {
        ptd_symbols *symbols;
        const ptd_process *process;
        uint64_t *changes_ns; /* when its mappings change, in order */
        size_t n_changes;
        uint64_t time_ns;
        uint64_t valid_until_ns; /* the next change */
        /* Each time between two changes has its number, so the threads of a process share what is cached. */
        uint32_t first_generation, generation;
        ptd_place cache[1 << PTD_PLACES_BITS];
} ptd_places;

bool ptd_location_is_retpoline(const ptd_location *location);

void ptd_places_clear(ptd_places *places);

/* Turns to a process, at an unknown time. */
int ptd_places_begin(ptd_places *places, const ptd_process *process);
/* Takes the mappings of any time. ptd_places_advance() only goes forward. */
void ptd_places_seek(ptd_places *places, uint64_t time_ns);
void ptd_places_fill(ptd_places *places, uint64_t address, ptd_place *place);

static inline void ptd_places_advance(ptd_places *places, uint64_t time_ns) {
        if (PTD_UNLIKELY(time_ns >= places->valid_until_ns))
                ptd_places_seek(places, time_ns);
}

/* Valid until the next lookup. */
static inline const ptd_place *ptd_places_find(ptd_places *places, uint64_t address) {
        ptd_place *place =
                &places->cache[(address * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - PTD_PLACES_BITS)];

        if (PTD_UNLIKELY(place->address != address || place->generation != places->generation))
                ptd_places_fill(places, address, place);
        return place;
}
