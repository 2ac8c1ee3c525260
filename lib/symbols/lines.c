#include "lib/symbols/lines.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>

#include "lib/base/array.h"
#include "lib/base/map.h"
#include "lib/symbols/debug-file.h"
#include "lib/symbols/dwarf-names.h"
#include "lib/symbols/source-checksum.h"

#define MAX_INLINE_DEPTH 64
#define MAX_SCOPE_DEPTH 256
#define RECENT_FUNCTIONS 8
/* Made-up units may all share one long list of ranges. A real range takes more of its file than this. */
#define MIN_RANGE_BYTES 8

typedef struct unit_range {
        uint64_t start, end;
        Dwarf_Die unit;
} unit_range;

struct ptd_lines {
        Dwarf *dwarf;
        ptd_binary shared_binary;
        ptd_dwarf_file shared;
        ptd_elf_section tables; /* .debug_line */
        uint64_t built_realtime_ns;
        unit_range *ranges; /* of all units, once the linker's table has lacked an address */
        size_t n_ranges;
        bool indexed;
        ptd_map answers;                    /* by address */
        Dwarf_Die recent[RECENT_FUNCTIONS]; /* that were found last, as searching a unit is slow */
        size_t n_found;
        ptd_map names;
};

/* The function that holds an address, and the functions inlined into it there, outermost first. */
typedef struct inline_chain {
        Dwarf_Die functions[MAX_INLINE_DEPTH];
        size_t count;
        const void *reached; /* the last DIE that the search has seen */
} inline_chain;

static int compare_ranges(const void *a, const void *b) {
        return PTD_COMPARE(((const unit_range *) a)->start, ((const unit_range *) b)->start);
}

static int index_units(ptd_lines *lines) {
        Dwarf_CU *cu = NULL;
        size_t file_size = 0, seen = 0;
        Dwarf_Die unit;

        elf_rawfile(dwarf_getelf(lines->dwarf), &file_size);
        /* Asked for a unit's sub-DIE too, libdw would open whatever the unit names as its .dwo file. */
        while (dwarf_get_units(lines->dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0) {
                Dwarf_Addr base, start, end;

                for (ptrdiff_t at = 0;
                     unit.addr && (at = dwarf_ranges(&unit, at, &base, &start, &end)) > 0;) {
                        unit_range *range;

                        if (++seen > file_size / MIN_RANGE_BYTES)
                                return -EFBIG;
                        /* The linker moves code that it dropped to 0. */
                        if (start == 0 || start >= end)
                                continue;
                        range = PTD_APPEND(lines->ranges, lines->n_ranges);
                        if (!range)
                                return -ENOMEM;
                        *range = (unit_range){ start, end, unit };
                }
        }
        PTD_SORT(lines->ranges, lines->n_ranges, compare_ranges);
        return 0;
}

/* The path of the file that it shares with other debug files, or NULL. */
static const char *shared_path(Dwarf *dwarf) {
        const void *build_id;
        const char *path;

        return dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &build_id) > 0 ? path : NULL;
}

/* Unless it is given the shared file, libdw opens an absolute path itself, unchecked, be it a FIFO.
 * Returns false if that could happen. */
static bool attach_shared(ptd_lines *lines, const char *place) {
        const char *path = shared_path(lines->dwarf);

        if (!path)
                return true;
        if (!ptd_debug_file_find_shared(lines->dwarf, place, &lines->shared_binary) ||
            !ptd_dwarf_file_open(&lines->shared, &lines->shared_binary, PTD_DWARF_SOURCE))
                return path[0] != '/' || access(path, F_OK) < 0;
        dwarf_setalt(lines->dwarf, lines->shared.dwarf);
        return !shared_path(lines->shared.dwarf);
}

ptd_lines *ptd_lines_new(const ptd_dwarf_file *file, const char *place, uint64_t built_realtime_ns) {
        ptd_lines *lines = calloc(1, sizeof(*lines));

        if (!lines)
                return NULL;
        lines->dwarf = file->dwarf;
        if (!attach_shared(lines, place)) {
                ptd_lines_free(lines);
                return NULL;
        }
        lines->tables = ptd_dwarf_file_section(file, ".debug_line");
        lines->built_realtime_ns = built_realtime_ns;
        return lines;
}

static void free_values(ptd_map *map) {
        PTD_MAP_FOREACH(void, value, map)
                free(value);
        ptd_map_clear(map);
}

void ptd_lines_free(ptd_lines *lines) {
        if (!lines)
                return;
        free_values(&lines->answers);
        free_values(&lines->names);
        free(lines->ranges);
        ptd_dwarf_file_close(&lines->shared);
        ptd_binary_close(&lines->shared_binary);
        free(lines);
}

static int compare_address(const void *key, const void *element) {
        const unit_range *range = element;
        uint64_t address = *(const uint64_t *) key;

        return address < range->start ? -1 : address >= range->end;
}

/* dwarf_getscopes() follows an inlined function to its definition rather than to its caller, and fails
 * where dwz or LTO put that in another unit. */
static bool descend(Dwarf_Die *parent, uint64_t address, unsigned depth, inline_chain *found) {
        Dwarf_Die die;

        if (depth >= MAX_SCOPE_DEPTH || dwarf_child(parent, &die) != 0)
                return false;
        do {
                int tag = dwarf_tag(&die);
                bool function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;

                /* A sibling that lies among the children would double the work at each level. */
                if ((uintptr_t) die.addr <= (uintptr_t) found->reached)
                        return false;
                found->reached = die.addr;

                if ((function || tag == DW_TAG_lexical_block) && dwarf_haspc(&die, address) > 0) {
                        if (function && found->count < MAX_INLINE_DEPTH)
                                found->functions[found->count++] = die;
                        /* Go puts an inlined call beside the block that it is in. */
                        if (descend(&die, address, depth + 1, found) || function)
                                return true;
                        continue;
                }
                /* A function's code may be described inside a namespace, a type or another function. */
                if (found->count == 0 && tag != DW_TAG_inlined_subroutine && dwarf_haschildren(&die) > 0 &&
                    descend(&die, address, depth + 1, found))
                        return true;
        } while (dwarf_siblingof(&die, &die) == 0);
        return false;
}

static void find_chain(ptd_lines *lines, Dwarf_Die *unit, uint64_t address, inline_chain *found) {
        for (size_t i = 1; i <= PTD_MIN(lines->n_found, RECENT_FUNCTIONS); i++) {
                Dwarf_Die *function = &lines->recent[(lines->n_found - i) % RECENT_FUNCTIONS];

                if (function->cu == unit->cu && dwarf_haspc(function, address) > 0) {
                        found->functions[found->count++] = *function;
                        found->reached = function->addr;
                        descend(function, address, 1, found);
                        return;
                }
        }
        if (descend(unit, address, 0, found) && found->count > 0)
                lines->recent[lines->n_found++ % RECENT_FUNCTIONS] = found->functions[0];
}

static unsigned number_of(Dwarf_Die *die, unsigned name) {
        Dwarf_Attribute attribute;
        Dwarf_Word value;

        return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : 0;
}

static ptd_source_line source_in_file(const ptd_lines *lines, Dwarf_Die *unit, size_t file, unsigned line,
                                      unsigned column) {
        ptd_source_line source = { .line = line,
                                   .column = column,
                                   .built_realtime_ns = lines->built_realtime_ns };
        Dwarf_Files *files;

        if (dwarf_getsrcfiles(unit, &files, NULL) == 0)
                source.path = dwarf_filesrc(files, file, NULL, NULL);
        source.checksum = ptd_source_checksum_find(lines->tables, number_of(unit, DW_AT_stmt_list), file);
        return source;
}

static ptd_source_line source_of_line(const ptd_lines *lines, Dwarf_Die *unit, Dwarf_Line *line) {
        int number = 0, column = 0;
        size_t file = SIZE_MAX;
        Dwarf_Files *files;

        dwarf_lineno(line, &number);
        dwarf_linecol(line, &column);
        dwarf_line_file(line, &files, &file);
        return source_in_file(lines, unit, file, number, column);
}

static ptd_source_line source_of_call(const ptd_lines *lines, Dwarf_Die *unit, Dwarf_Die *inlined) {
        return source_in_file(lines, unit, number_of(inlined, DW_AT_call_file),
                              number_of(inlined, DW_AT_call_line), number_of(inlined, DW_AT_call_column));
}

static ptd_source_frames *look_up(ptd_lines *lines, Dwarf_Die *unit, uint64_t address) {
        Dwarf_Line *line = dwarf_getsrc_die(unit, address);
        inline_chain found = { .count = 0 };
        ptd_source_frames *result;

        if (line)
                find_chain(lines, unit, address, &found);
        result = calloc(1, sizeof(*result) + PTD_MAX(found.count, 1) * sizeof(ptd_source_line));
        if (!result || !line)
                return result;

        result->count = PTD_MAX(found.count, 1);
        result->frames[0] = source_of_line(lines, unit, line);
        for (size_t i = 0; i < found.count; i++) {
                Dwarf_Die *function = &found.functions[found.count - 1 - i];

                result->frames[i].function = ptd_dwarf_function_name(function, &lines->names);
                if (i + 1 < found.count)
                        result->frames[i + 1] = source_of_call(lines, unit, function);
        }
        return result;
}

static bool find_listed_unit(const ptd_lines *lines, uint64_t address, Dwarf_Die *ret) {
        Dwarf_Aranges *ranges;
        Dwarf_Addr start;
        Dwarf_Off unit;

        return dwarf_getaranges(lines->dwarf, &ranges, NULL) == 0 &&
               dwarf_getarangeinfo(dwarf_getarange_addr(ranges, address), &start, NULL, &unit) == 0 &&
               start != 0 && dwarf_offdie(lines->dwarf, unit, ret);
}

/* .debug_aranges spares reading every unit, but clang does not write it. */
static bool find_unit(ptd_lines *lines, uint64_t address, Dwarf_Die *ret) {
        const unit_range *range;

        if (!lines->indexed && find_listed_unit(lines, address, ret))
                return true;
        if (!PTD_EXCHANGE(lines->indexed, true) && index_units(lines) < 0)
                lines->n_ranges = 0;
        range = lines->n_ranges > 0 ? bsearch(&address, lines->ranges, lines->n_ranges,
                                              sizeof(*lines->ranges), compare_address)
                                    : NULL;
        if (range)
                *ret = range->unit;
        return range;
}

bool ptd_lines_function(ptd_lines *lines, uint64_t address, Dwarf_Die *ret_unit, Dwarf_Die *ret) {
        inline_chain found = { .count = 0 };

        if (!find_unit(lines, address, ret_unit) || !descend(ret_unit, address, 0, &found) ||
            found.count == 0)
                return false;
        *ret = found.functions[0];
        return true;
}

size_t ptd_lines_find(ptd_lines *lines, uint64_t address, const ptd_source_line **ret) {
        const ptd_source_frames *result = ptd_map_get(&lines->answers, address);

        if (!result) {
                Dwarf_Die unit;
                ptd_map_entry *entry =
                        find_unit(lines, address, &unit) ? ptd_map_ensure(&lines->answers, address) : NULL;

                if (entry)
                        result = entry->pointer = look_up(lines, &unit, address);
        }
        *ret = result ? result->frames : NULL;
        return result ? result->count : 0;
}
