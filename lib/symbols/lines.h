/* Source lines and inlined frames from one file's DWARF. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/symbols/binary.h"
#include "lib/symbols/function.h"

typedef struct ptd_lines ptd_lines;

/* place is the binary's path. NULL if the DWARF cannot be read. The binary must outlive the result. */
ptd_lines *ptd_lines_new(const ptd_binary *binary, const char *place, uint64_t built_realtime_ns);
void ptd_lines_free(ptd_lines *lines);

Dwarf *ptd_lines_dwarf(const ptd_lines *lines);
/* The function at a link-time address, which is never an inlined one, and its unit. */
bool ptd_lines_function(ptd_lines *lines, uint64_t address, Dwarf_Die *ret_unit, Dwarf_Die *ret);

/* See ptd_location_source(). The address is a link-time one. */
size_t ptd_lines_find(ptd_lines *lines, uint64_t address, const ptd_source_line **ret);
