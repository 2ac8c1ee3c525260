/* The whole name of a function that DWARF describes. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/base/map.h"

/* NULL if it has none. Names that had to be made are kept in the map, whose values the caller frees. */
const char *ptd_dwarf_function_name(Dwarf_Die *function, ptd_map *names);
