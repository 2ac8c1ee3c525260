/* Source lines and inlined frames from one file's DWARF. */
#pragma once

#include "lib/symbols/dwarf-file.h"
#include "lib/symbols/function.h"

typedef struct ptd_lines ptd_lines;

/* The file must be open for PTD_DWARF_SOURCE, and outlive the result. place is its path. NULL if the DWARF
 * cannot be read. */
ptd_lines *ptd_lines_new(const ptd_dwarf_file *file, const char *place, uint64_t built_realtime_ns);
void ptd_lines_free(ptd_lines *lines);

/* The function at a link-time address, which is never an inlined one, and its unit. */
bool ptd_lines_function(ptd_lines *lines, uint64_t address, Dwarf_Die *ret_unit, Dwarf_Die *ret);

/* See ptd_location_source(). The address is a link-time one. */
size_t ptd_lines_find(ptd_lines *lines, uint64_t address, const ptd_source_line **ret);
