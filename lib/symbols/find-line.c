/* From a source line to its code. */
#include "lib/symbols/module.h"

/* Whole components of the path must match. */
static bool path_ends_with(const char *path, const char *end) {
        size_t length = path ? strlen(path) : 0, end_length = strlen(end);

        return length >= end_length && path && ptd_streq(path + length - end_length, end) &&
               (length == end_length || path[length - end_length - 1] == '/');
}

static int search_unit(Dwarf_Die *unit, const char *file, uint64_t line, uint64_t **addresses,
                       size_t *count) {
        bool in_line = false;
        Dwarf_Lines *rows;
        size_t n_rows;

        if (dwarf_getsrclines(unit, &rows, &n_rows) != 0)
                return 0;
        for (size_t i = 0; i < n_rows; i++) {
                Dwarf_Line *row = dwarf_onesrcline(rows, i);
                bool statement = false, ends = false, matches;
                Dwarf_Addr address = 0;
                int number = 0;

                dwarf_linebeginstatement(row, &statement);
                dwarf_lineendsequence(row, &ends);
                dwarf_lineno(row, &number);
                dwarf_lineaddr(row, &address);
                if (!statement && !ends)
                        continue;

                matches = !ends && (uint64_t) number == line &&
                          path_ends_with(dwarf_linesrc(row, NULL, NULL), file);
                if (PTD_EXCHANGE(in_line, matches) || !matches)
                        continue;
                if (!PTD_APPEND(*addresses, *count))
                        return -ENOMEM;
                (*addresses)[*count - 1] = address;
        }
        return 0;
}

int ptd_module_find_line(ptd_module *module, const char *file, uint64_t line, uint64_t **addresses,
                         size_t *count) {
        ptd_lines *lines = ptd_module_lines(module);
        Dwarf_CU *cu = NULL;
        Dwarf_Die unit;
        int r = 0;

        while (r == 0 && lines &&
               dwarf_get_units(module->dwarf.dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0)
                if (unit.addr)
                        r = search_unit(&unit, file, line, addresses, count);
        return r;
}
