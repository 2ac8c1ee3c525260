/* A live process's memory, as /proc shows it. */
#pragma once

#include "daemon/capture/code.h"

/* Reads a line of /proc/PID/maps, which ret->path then points into. False unless it is executable. */
bool ptd_maps_parse_line(char *line, ptd_code_query *ret);

/* Calls fn for each executable mapping. It looks through a live thread, as the main one may have exited. */
typedef int (*ptd_maps_fn)(const ptd_code_query *mapping, void *userdata);
int ptd_maps_read(pid_t pid, pid_t tid, ptd_maps_fn fn, void *userdata);

/* Calls fn for each run of pages that the process has written to in a private mapping of a file. Returns
 * how many there were, or -ESRCH if the process cannot be looked at. fn may be NULL. */
typedef int (*ptd_pages_fn)(uint64_t start, uint64_t end, void *userdata);
int ptd_find_patched_pages(pid_t pid, uint64_t start, uint64_t end, ptd_pages_fn fn, void *userdata);
