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
        bool moved; /* it is anonymous memory that was found to equal the file */
} ptd_region;

/* Regions that several spaces have in common, sorted by start. It never changes. */
typedef struct ptd_region_list {
        size_t n_references;
        uint64_t scanned_ns; /* the latest of its regions' */
        uint64_t mark;       /* for whoever wants to visit it once */
        bool undated;        /* its regions have no from_ns */
        size_t count;
        ptd_region regions[];
} ptd_region_list;

/* The times in which a space has a list. No region of it begins before from_ns. */
typedef struct ptd_shared_regions {
        ptd_region_list *list;
        uint64_t from_ns, until_ns;
        uint64_t scanned_ns; /* in place of its regions', unless 0 */
} ptd_shared_regions;

/* A zeroed one is empty. It holds a reference to each list, and to the backing of each of its own regions.
 */
typedef struct ptd_address_space {
        ptd_region *live, *past;
        size_t n_live, n_past;
        ptd_shared_regions *shared;
        size_t n_shared;
} ptd_address_space;

/* A zeroed one is at the start. */
typedef struct ptd_region_cursor {
        size_t list, index;
} ptd_region_cursor;

/* The live regions, shared ones included, in no order; NULL at the end. */
const ptd_region *ptd_address_space_next(const ptd_address_space *space, ptd_region_cursor *cursor);
/* The body may not change the space, nor use break. */
#define PTD_FOREACH_LIVE_REGION(region, space)                                    \
        for (ptd_region_cursor at_##region = { 0 }; at_##region.list != SIZE_MAX; \
             at_##region.list = SIZE_MAX)                                         \
                for (const ptd_region *region; (region = ptd_address_space_next((space), &at_##region));)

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

/* Moves the live regions that have code into lists, if they are many, so that inheriting them copies
 * nothing. Where it has all of a list of a relative, which may be NULL, it takes that. Short of memory it
 * changes nothing. */
void ptd_address_space_share(ptd_address_space *space, const ptd_address_space *relative);
/* The same for what it has mapped since a time from which none of its mappings can have been missed. Where a
 * sibling, which may be NULL, has mapped the same, it takes its lists. Unless all is set, it waits until it
 * has many. Returns whether it made new lists, which its siblings would then want. */
bool ptd_address_space_share_added(ptd_address_space *space, const ptd_address_space *sibling,
                                   uint64_t since_ns, bool all);
/* Makes the regions of a live list its own again. Short of memory, it forgets some. */
void ptd_address_space_unshare(ptd_address_space *space, size_t index);

/* The live region at an address, or NULL. */
const ptd_region *ptd_address_space_find(const ptd_address_space *space, uint64_t address);
bool ptd_address_space_overlaps(const ptd_address_space *space, const ptd_region *region);
/* Whether the live regions already say all that this one does. */
bool ptd_address_space_has(const ptd_address_space *space, const ptd_region *region);

/* Gives the index of a backing among the bundle's files, or a negative errno. */
typedef int64_t (*ptd_file_of_backing)(ptd_backing *backing, void *userdata);

/* Appends its own regions, the past ones first, to a process's mappings. file_of may be NULL if no region
 * has a backing. */
int ptd_address_space_store(const ptd_address_space *space, ptd_process *process,
                            ptd_file_of_backing file_of, void *userdata);
int ptd_region_list_store(const ptd_region_list *list, ptd_mapping_list *ret, ptd_file_of_backing file_of,
                          void *userdata);
