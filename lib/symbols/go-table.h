/* The table of functions and lines that Go's runtime prints its own tracebacks from. Stripping cannot remove
 * it. The layout is that of Go 1.18 and later, from runtime/symtab.go. Addresses are link-time ones. */
#pragma once

#include "lib/base/map.h"
#include "lib/symbols/function.h"
#include "lib/symbols/symbol-table.h"

/* A zeroed one is empty. It points into its binary. */
typedef struct ptd_go_table {
        ptd_elf_section names, units, files, programs, functions;
        ptd_elf_section function_data; /* has the inlined calls; empty if it was not found */
        bool before_1_20;
        uint64_t n_functions;
        uint64_t text;              /* what its addresses count from */
        ptd_map answers;            /* by address */
        uint64_t built_realtime_ns; /* for its lines; the caller sets it */
} ptd_go_table;

/* Leaves it empty if the binary has none. */
void ptd_go_table_open(ptd_go_table *go, const ptd_binary *binary);
void ptd_go_table_clear(ptd_go_table *go);

int ptd_go_table_add_symbols(const ptd_go_table *go, ptd_symbol_table *table);
/* See ptd_location_source(). The lines last as long as the table. */
size_t ptd_go_table_find_lines(ptd_go_table *go, uint64_t address, const ptd_source_line **ret);
