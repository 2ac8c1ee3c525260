/* perf-PID.map, in which a JIT names its code: lines of "START SIZE NAME", with both numbers in hexadecimal.
 * The traced program chose every byte. */
#pragma once

#include "lib/base/blob.h"

/* Of a longer map, only the end is read. */
#define PTD_PERF_MAP_MAX_BYTES (32 * PTD_MIB)
#define PTD_PERF_MAP_MAX_NAME 512

typedef struct ptd_perf_map_line {
        uint64_t start, end;
        const char *name; /* in the text, so not terminated */
        int name_length;  /* 1 to PTD_PERF_MAP_MAX_NAME, and without NUL */
} ptd_perf_map_line;

/* Skips what is no such line, and a last one that lacks its newline, since the JIT may be writing it. */
bool ptd_perf_map_next(const ptd_blob *text, size_t *offset, ptd_perf_map_line *ret);
size_t ptd_perf_map_count(const ptd_blob *text);
