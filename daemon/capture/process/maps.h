/* A live process's memory, as /proc shows it. Reading that waits for the process's locks, so it is a guarded
 * call (guarded-call.h) and may give -ETIMEDOUT. */
#pragma once

#include <sys/types.h>

#include "lib/base/macro.h"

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

/* Calls fn for each run of pages that the process has written to in a private mapping of a file with that
 * size. Returns how many there were, or -ESRCH if the process cannot be looked at. fn may be NULL. */
typedef int (*ptd_pages_fn)(uint64_t start, uint64_t end, void *userdata);
int ptd_find_patched_pages(const ptd_code_query *mapping, uint64_t file_bytes, ptd_pages_fn fn,
                           void *userdata);
