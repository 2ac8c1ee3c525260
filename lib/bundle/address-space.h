/* What one process has mapped as code, and had earlier, while a recording or an import follows it. It ends
 * up as the process's mappings in the bundle, which code-view.h reads. */
#pragma once

#include "lib/bundle/bundle.h"

/* Beyond these ptd_address_space_map() forgets the oldest half, and code that ran there becomes a gap. */
#define PTD_MAX_PAST_REGIONS 4096
#define PTD_MAX_LIVE_REGIONS 8192

/* Lets regions share a file that is not yet in a bundle. It is the first member of its owner's object. */
typedef struct ptd_backing {
        size_t n_references;
        void (*free)(struct ptd_backing *backing); /* called when the last reference goes */
        bool missing;                              /* its code is not to be had */
} ptd_backing;

static inline ptd_backing *ptd_backing_ref(ptd_backing *backing) {
        if (backing)
                backing->n_references++;
        return backing;
}

static inline void ptd_backing_unref(ptd_backing *backing) {
        if (backing && --backing->n_references == 0)
                backing->free(backing);
}

typedef struct ptd_region {
        uint64_t start, end, offset;
        ptd_backing *backing; /* or NULL, and then file counts */
        uint64_t file;        /* index into the bundle's files */
        uint64_t from_ns, until_ns;
        /* When it was read from /proc; 0 if the kernel reported it. Records from before that time may still
         * be on their way, and show that it was not yet there. */
        uint64_t scanned_ns;
} ptd_region;

/* A zeroed one is empty. It holds a reference to the backing of each region. */
typedef struct ptd_address_space {
        ptd_region *live, *past;
        size_t n_live, n_past;
} ptd_address_space;

void ptd_address_space_clear(ptd_address_space *space);

/* Adds a region in place of whatever it overlaps from its from_ns on, within the limits above. */
int ptd_address_space_map(ptd_address_space *space, ptd_region region);
/* Adds a region over the others, in constant time and without limit. Of those that overlap, a bundle's
 * readers take the one with the later from_ns. */
int ptd_address_space_overlay(ptd_address_space *space, ptd_region region);
/* Short of memory, this forgets more than it should, but never keeps too much. */
void ptd_address_space_unmap(ptd_address_space *space, uint64_t start, uint64_t end, uint64_t time_ns);
/* Ends all live regions, as exec() does, and forgets none. */
int ptd_address_space_end(ptd_address_space *space, uint64_t time_ns);
/* Forgets the regions that one scan found in a range, as if they had never been there. */
void ptd_address_space_retract(ptd_address_space *space, uint64_t start, uint64_t end, uint64_t scanned_ns);
/* Adds the live regions of another space, as fork() does. None begins before from_ns. */
int ptd_address_space_inherit(ptd_address_space *space, const ptd_address_space *parent, uint64_t from_ns);

/* The live region at an address, or NULL. */
const ptd_region *ptd_address_space_find(const ptd_address_space *space, uint64_t address);
bool ptd_address_space_overlaps(const ptd_address_space *space, const ptd_region *region);
/* Whether the live regions already say all that this one does. */
bool ptd_address_space_has(const ptd_address_space *space, const ptd_region *region);

/* Appends all regions, the past ones first, to a process's mappings. file_of gives the index of a backing
 * among the bundle's files, or a negative errno; it may be NULL if no region has one. */
int ptd_address_space_store(const ptd_address_space *space, ptd_process *process,
                            int64_t (*file_of)(ptd_backing *backing, void *userdata), void *userdata);
