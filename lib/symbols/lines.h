/* Source lines and inlined frames from one file's DWARF. */
#pragma once

#include "lib/symbols/binary.h"
#include "lib/symbols/function.h"

typedef struct ptd_lines ptd_lines;

/* place is the binary's path. NULL if the DWARF cannot be read. The binary must outlive the result. */
ptd_lines *ptd_lines_new(const ptd_binary *binary, const char *place);
void ptd_lines_free(ptd_lines *lines);

/* See ptd_location_source(). The address is a link-time one. */
size_t ptd_lines_find(ptd_lines *lines, uint64_t address, const ptd_source_line **ret);
