/* Finds debug info that is kept apart from its binary. A file counts only if its build id, or failing that
 * its checksum, is the one that the binary asks for. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/symbols/binary.h"

/* places are the paths that the binary has or had, ended by NULL. */
bool ptd_debug_file_find(const ptd_binary *binary, const char *const places[], ptd_binary *ret);

/* The file into which dwz moved what several debug files have in common. place is the path of dwarf. */
bool ptd_debug_file_find_shared(Dwarf *dwarf, const char *place, ptd_binary *ret);

/* Downloads the debug file with this build id, in hex, from the servers in DEBUGINFOD_URLS. Returns its path
 * in the cache, for the caller to free, or NULL. */
char *ptd_debuginfod_find(const char *build_id);
/* For a confined process, which has another do that. */
void ptd_debuginfod_set_proxy(char *(*find)(const char *build_id));
