/* Nothing in a file says which archive a function came from. But all C libraries export much the same names
 * as the one that we run on, and a linker keeps an archive's members together. */
#include "lib/symbols/c-library.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include "lib/base/array.h"
#include "lib/base/text.h"

/* glibc has that many internal functions in a row. */
#define MAX_NEIGHBOURS 256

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

        PTD_FOREACH(symbol, range->symbols, range->n_symbols) {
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

/* Of the nearest function in one direction whose name tells. */
static name_origin origin_from(void *library, const ptd_symbol_table *table, size_t index, int direction) {
        name_origin origin = ORIGIN_OPEN;

        for (int i = 0; origin == ORIGIN_OPEN && i < MAX_NEIGHBOURS && index < table->n_ranges;
             i++, index += direction)
                origin = origin_by_name(library, &table->ranges[index]);
        return origin;
}

bool ptd_c_library_holds(const ptd_symbol_table *table, const ptd_symbol_range *range) {
        void *library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
        size_t index = range - table->ranges;
        bool holds;

        if (!library)
                return false;
        /* Little but the compiler's own runtime comes after the library. */
        holds = origin_from(library, table, index, -1) == ORIGIN_C_LIBRARY &&
                origin_from(library, table, index, 1) != ORIGIN_OTHER;
        dlclose(library);
        return holds;
}
