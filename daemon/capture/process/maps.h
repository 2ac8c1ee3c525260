/* A live process's memory, as /proc shows it. Reading that waits for the process's locks, so it is a guarded
 * call (guarded-call.h) and may give -ETIMEDOUT. */
#pragma once

#include <sys/types.h>

#include "lib/base/blob.h"

/* A mapping, as the kernel reports it. */
typedef struct ptd_code_query {
        pid_t pid, tid;
        pid_t parent; /* whose root may still be there when the process is gone; or 0 */
        uint64_t start, end, offset;
        bool writable;
        const char *path;
        const char *build_id; /* or NULL, and then the inode tells */
        uint64_t inode;
} ptd_code_query;

/* Reads a line of /proc/PID/maps, which ret->path then points into. False unless it is executable. */
bool ptd_maps_parse_line(char *line, ptd_code_query *ret);

/* Calls fn for each executable mapping. It looks through a live thread, as the main one may have exited. */
typedef int (*ptd_maps_fn)(const ptd_code_query *mapping, void *userdata);
int ptd_maps_read(pid_t pid, pid_t tid, ptd_maps_fn fn, void *userdata);

/* The inode that the kernel would report for a mapping of this file, or 0. For a guarded call. */
uint64_t ptd_maps_inode_of(int fd);

typedef struct ptd_page_range {
        uint64_t start, end;
} ptd_page_range;

/* Calls fn for each run of pages that have been written to, in some ranges of private mappings of files.
 * Returns how many there were, or -ESRCH if the process cannot be looked at. fn may be NULL. */
typedef int (*ptd_pages_fn)(uint64_t start, uint64_t end, void *userdata);
int ptd_find_private_pages(pid_t pid, pid_t tid, const ptd_page_range *ranges, size_t count, ptd_pages_fn fn,
                           void *userdata);

/* The same for one mapping of a file with that size. */
int ptd_find_patched_pages(const ptd_code_query *mapping, uint64_t file_bytes, ptd_pages_fn fn,
                           void *userdata);

/* Reads the memory of a mapping, as far as a file reaches from its offset. Calls fn for each run of pages
 * that equal the file's, with NULL, and for runs that do not, with their bytes. It stops at the first
 * failure. */
typedef int (*ptd_comparison_fn)(uint64_t start, uint64_t end, const uint8_t *other_bytes, void *userdata);
int ptd_compare_memory(const ptd_code_query *mapping, const ptd_blob *file, ptd_comparison_fn fn,
                       void *userdata);
