/* What one process had mapped as code, and when. */
#pragma once

#include "daemon/capture/process/code.h"

/* Beyond these the oldest half is forgotten, and code that ran there becomes a gap. */
#define PTD_MAX_PAST_REGIONS 4096
#define PTD_MAX_LIVE_REGIONS 8192

typedef struct ptd_region {
        uint64_t start, end, offset;
        ptd_code *code;
        uint64_t from_ns, until_ns;
        /* When it was read from /proc; 0 if the kernel reported it. Records from before that time may still
         * be on their way, and show that it was not yet there. */
        uint64_t scanned_ns;
} ptd_region;

/* A zeroed one is empty. No two regions overlap in both place and time. */
typedef struct ptd_space {
        ptd_region *live, *past;
        size_t n_live, n_past;
} ptd_space;

void ptd_space_clear(ptd_space *space);

/* Adds a region, with a reference to its code, in place of whatever it overlaps from its from_ns on. */
int ptd_space_map(ptd_space *space, ptd_region region);
/* Short of memory, this forgets more than it should, but never keeps too much. */
void ptd_space_unmap(ptd_space *space, uint64_t start, uint64_t end, uint64_t time_ns);
/* Forgets the regions that one scan found in a range, as if they had never been there. */
void ptd_space_retract(ptd_space *space, uint64_t start, uint64_t end, uint64_t scanned_ns);
/* Gives an empty space the live regions of another, as fork() does. */
int ptd_space_inherit(ptd_space *space, const ptd_space *parent, uint64_t from_ns);

/* The live region at an address, or NULL. */
const ptd_region *ptd_space_find(const ptd_space *space, uint64_t address);
bool ptd_space_overlaps(const ptd_space *space, const ptd_region *region);
/* Whether the live regions already say all that this one does. */
bool ptd_space_has(const ptd_space *space, const ptd_region *region);
