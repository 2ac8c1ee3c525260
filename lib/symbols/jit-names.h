/* The names that a JIT gave to a process's code, by address.
 *
 * A JIT appends a line to its map for each piece of code, and none when it frees one. So where lines
 * overlap, the last is right from the time that it was written. A map has no times but that of its last
 * change. */
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/format/perf-map.h"

#define PTD_JIT_MODULE "[jit]"
/* Follows a name where the map gives the address to other code too. */
#define PTD_JIT_GUESS " [guess]"

typedef struct ptd_jit_names ptd_jit_names;

typedef struct ptd_jit_name {
        const ptd_perf_map_line *line; /* the last one that covers the address, or NULL */
        bool contested;                /* an earlier one with another name does too */
        uint64_t start, end;           /* the addresses around it that have the same result */
} ptd_jit_name;

/* Takes the last max_lines lines, and subtracts their number from that. The text must outlive the object.
 * NULL if memory is short. */
ptd_jit_names *ptd_jit_names_new(const ptd_blob *text, size_t *max_lines);
void ptd_jit_names_free(ptd_jit_names *names);
ptd_jit_name ptd_jit_names_find(const ptd_jit_names *names, uint64_t address);

/* From when on the last lines of a process's map are right; UINT64_MAX if that is unknown. */
uint64_t ptd_jit_names_settled_ns(const ptd_bundle *bundle, const ptd_process *process);
/* Whether the process's map is about this mapping's code. */
bool ptd_jit_names_apply(const ptd_bundle *bundle, const ptd_process *process, const ptd_mapping *mapping);

/* Whether a user means this function. "work" is enough for "JS:*work app.js:3:14" and "py::work:app.py", and
 * "Shop.work" for "long Shop.work(int)". */
bool ptd_jit_name_matches(const char *name, const char *typed);
