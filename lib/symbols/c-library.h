/* Tells the C library's functions from the others in a static program. */
#pragma once

#include "lib/symbols/symbol-table.h"

/* Whether the file is a program that has the C library linked in, and names its functions. */
bool ptd_c_library_is_linked(const ptd_symbol_table *table, const ptd_binary *binary);
/* Only for such a file. It goes by names and neighbours, so it can miss some at the library's edges. */
bool ptd_c_library_holds(const ptd_symbol_table *table, const ptd_symbol_range *range);
