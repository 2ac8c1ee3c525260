/* Nothing in a file says which archive a function came from. But all C libraries export much the same names
 * as the one that we run on, and a linker keeps an archive's members together. */
#include "lib/symbols/c-library.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include "lib/base/array.h"
#include "lib/base/text.h"

/* glibc has that many internal functions in a row. */
#define MAX_NEIGHBOURS 256
#define MAX_ALIASES 8

typedef enum name_origin {
        ORIGIN_OPEN,
        ORIGIN_C_LIBRARY,
        ORIGIN_OTHER,
} name_origin;

bool ptd_c_library_is_linked(const ptd_symbol_table *table, const ptd_binary *binary) {
        if (ptd_binary_section(binary, ".interp"))
                return false;
        PTD_FOREACH(symbol, table->symbols, table->n_symbols)
                if (symbol->name && !symbol->stub && ptd_streq(symbol->name, "__libc_start_main"))
                        return true;
        return false;
}

static name_origin origin_by_name(void *library, const ptd_symbol_range *range) {
        name_origin origin = ORIGIN_OPEN;

        PTD_FOREACH(symbol, range->symbols, PTD_MIN(range->n_symbols, MAX_ALIASES)) {
                if (!symbol->name || symbol->stub)
                        continue;
                if (ptd_skip_prefix(symbol->name, "__libc_") ||
                    (!symbol->local && dlsym(library, symbol->name)))
                        return ORIGIN_C_LIBRARY;
                if ((!symbol->local && symbol->name[0] != '_') || ptd_skip_prefix(symbol->name, "_Z") ||
                    ptd_skip_prefix(symbol->name, "_R"))
                        origin = ORIGIN_OTHER;
        }
        return origin;
}

/* One name may be the program's own, such as warn(), so it takes two. */
static bool follows_library(void *library, const ptd_symbol_table *table, size_t index) {
        unsigned n_names = 0;

        for (size_t i = 1; i <= PTD_MIN(index, MAX_NEIGHBOURS) && n_names < 2; i++) {
                name_origin origin = origin_by_name(library, &table->ranges[index - i]);

                if (origin == ORIGIN_OTHER)
                        break;
                n_names += origin == ORIGIN_C_LIBRARY;
        }
        return n_names == 2;
}

/* Little but the compiler's own runtime comes after the library. */
static bool precedes_library_or_end(void *library, const ptd_symbol_table *table, size_t index) {
        for (size_t i = 1; i <= MAX_NEIGHBOURS; i++) {
                name_origin origin = index + i < table->n_ranges
                                             ? origin_by_name(library, &table->ranges[index + i])
                                             : ORIGIN_C_LIBRARY;

                if (origin != ORIGIN_OPEN)
                        return origin == ORIGIN_C_LIBRARY;
        }
        return false;
}

bool ptd_c_library_holds(const ptd_symbol_table *table, const ptd_symbol_range *range) {
        void *library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
        size_t index = range - table->ranges;
        name_origin origin;
        bool holds;

        if (!library)
                return false;
        origin = origin_by_name(library, range);
        holds = origin == ORIGIN_C_LIBRARY ||
                (origin == ORIGIN_OPEN && follows_library(library, table, index) &&
                 precedes_library_or_end(library, table, index));
        dlclose(library);
        return holds;
}
