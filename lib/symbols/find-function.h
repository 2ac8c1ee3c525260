/* From a function's name to its place in a file, for breakpoints. */
#pragma once

#include "lib/symbols/module.h"
#include "lib/symbols/near-names.h"

typedef struct ptd_function_entry {
        uint64_t offset; /* of its first instruction in the file */
        /* It is an IFUNC, of which only a running process knows the implementation. offset then leads to the
         * pointer that has it, as if that were mapped with the code. The pointer is unset until then. */
        bool indirect;
        uint64_t unset;
} ptd_function_entry;

/* By any name that ptd_function_matches() takes. -ENOTUNIQ if there are several. -ENOENT if there is none,
 * and similar names are then added to near. */
int ptd_find_function(const ptd_module *module, const char *name, ptd_function_entry *ret,
                      ptd_near_names *near, ptd_error *err);
