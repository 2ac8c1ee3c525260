#include "lib/symbols/go-table.h"

#include "lib/base/array.h"
#include "lib/base/bisect.h"
#include "lib/symbols/go-module.h"

/* Places in a function's two lists, from runtime/funcdata.h. */
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3
#define MAX_INLINE_DEPTH 64
/* So many functions must have inlined calls that make sense, before an address counts as that of their data.
 */
#define N_WITNESSES 32

/* The index is sorted, and has one more entry for where the last function ends. */
typedef struct go_index_entry {
        uint32_t start, function;
} go_index_entry;

typedef struct go_function {
        uint32_t start, name, arguments, defer_return;
        uint32_t stack_program, file_program, line_program;
        uint32_t n_programs, unit;
} go_function;

typedef struct go_inlined_call {
        uint32_t name;
        uint32_t site; /* an instruction that has the call's line, from the function's start */
} go_inlined_call;

/* What the compiler inlined into one function. */
typedef struct go_inline_tree {
        uint32_t program; /* gives the number of the call that an instruction is in */
        uint32_t calls;   /* an offset in the functions' data */
} go_inline_tree;

static ptd_elf_section from(ptd_elf_section section, uint64_t offset) {
        return offset < section.size ? (ptd_elf_section){ section.data + offset, section.size - offset, 0 }
                                     : (ptd_elf_section){ 0 };
}

/* Leaves ret alone if the section is too short. */
static bool read_at(ptd_elf_section section, uint64_t offset, void *ret, size_t size) {
        section = from(section, offset);
        return section.size >= size && memcpy(ret, section.data, size);
}

/* Cuts a table of strings after its last NUL, so that each of them ends. */
static ptd_elf_section strings_from(ptd_elf_section section, uint64_t offset) {
        section = from(section, offset);
        while (section.size > 0 && section.data[section.size - 1] != '\0')
                section.size--;
        return section;
}

static go_index_entry index_entry(const ptd_go_table *go, uint64_t number) {
        go_index_entry entry = { 0 };

        read_at(go->functions, number * sizeof(entry), &entry, sizeof(entry));
        return entry;
}

static bool read_function(const ptd_go_table *go, uint64_t number, go_function *ret) {
        return read_at(go->functions, index_entry(go, number).function, ret, sizeof(*ret));
}

void ptd_go_table_clear(ptd_go_table *go) {
        PTD_MAP_FOREACH(ptd_source_frames, known, &go->answers)
                free(known);
        ptd_map_clear(&go->answers);
}

int ptd_go_table_add_symbols(const ptd_go_table *go, ptd_symbol_table *table) {
        for (uint64_t i = 0; i < go->n_functions; i++) {
                uint32_t start = index_entry(go, i).start, end = index_entry(go, i + 1).start;
                ptd_symbol symbol = { .address = go->text + start, .size = end - start };
                go_function function;

                if (start >= end || !read_function(go, i, &function))
                        continue;
                symbol.name = (const char *) from(go->names, function.name).data;
                if (symbol.name && *symbol.name && ptd_symbol_table_add(table, symbol) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static bool take_number(ptd_elf_section *program, uint32_t *ret) {
        *ret = 0;
        for (unsigned shift = 0; shift < 32 && program->size > 0; shift += 7) {
                uint8_t byte = *program->data;

                *program = from(*program, 1);
                *ret |= (uint32_t) (byte & 0x7f) << shift;
                if (!(byte & 0x80))
                        return true;
        }
        return false;
}

/* A program is pairs of a change to the value, in zigzag code, and the bytes of code that it holds for. */
static bool run_program(const ptd_go_table *go, uint32_t offset, uint64_t distance, uint32_t *ret) {
        ptd_elf_section program = from(go->programs, offset);
        uint32_t value = UINT32_MAX, change, length;

        for (bool first = true; offset != 0 && take_number(&program, &change) && (change != 0 || first) &&
                                take_number(&program, &length);
             first = false) {
                value += change & 1 ? ~(change >> 1) : change >> 1;
                if (distance < length) {
                        *ret = value;
                        return value <= INT32_MAX;
                }
                distance -= length;
        }
        return false;
}

/* A function's record ends with the count of its data. Then come its programs and its data, a word each. */
static bool read_inline_tree(const ptd_go_table *go, uint64_t number, go_inline_tree *ret) {
        uint64_t lists = index_entry(go, number).function + sizeof(go_function) + (go->before_1_20 ? 4 : 8);
        go_function function;
        uint8_t n_data;

        return read_function(go, number, &function) && function.n_programs > PCDATA_INLINE_INDEX &&
               read_at(go->functions, lists - 1, &n_data, 1) && n_data > FUNCDATA_INLINE_TREE &&
               read_at(go->functions, lists + PCDATA_INLINE_INDEX * sizeof(uint32_t), &ret->program,
                       sizeof(ret->program)) &&
               read_at(go->functions,
                       lists + ((uint64_t) function.n_programs + FUNCDATA_INLINE_TREE) * sizeof(uint32_t),
                       &ret->calls, sizeof(ret->calls)) &&
               ret->program != 0 && ret->calls != UINT32_MAX;
}

static bool read_inlined_call(const ptd_go_table *go, const go_inline_tree *tree, uint64_t number,
                              go_inlined_call *ret) {
        uint64_t offset = tree->calls + (go->before_1_20 ? number * 20 + 12 : number * 16 + 4);

        return read_at(go->function_data, offset, ret, sizeof(*ret)) && ret->name < go->names.size &&
               (ret->name == 0 || go->names.data[ret->name - 1] == '\0');
}

/* A function's first inlined call begins a name, and is made by the function itself. */
static bool has_function_data(const ptd_go_table *go) {
        size_t n_named = 0, n_trees = 0;

        for (uint64_t i = 0; i < go->n_functions && n_trees < N_WITNESSES; i++) {
                go_inlined_call call;
                go_inline_tree tree;
                uint32_t outer;

                if (!read_inline_tree(go, i, &tree))
                        continue;
                if (!read_inlined_call(go, &tree, 0, &call) ||
                    call.site >= index_entry(go, i + 1).start - index_entry(go, i).start ||
                    run_program(go, tree.program, call.site, &outer))
                        return false;
                n_trees++;
                n_named += call.name != 0;
        }
        return n_named > N_WITNESSES / 2;
}

void ptd_go_table_open(ptd_go_table *go, const ptd_binary *binary) {
        ptd_go_module module;
        const ptd_go_header *header = &module.header;

        if (!ptd_go_module_find(binary, &module) ||
            header->n_functions >= from(module.tables, header->functions).size / sizeof(go_index_entry))
                return;
        *go = (ptd_go_table){
                .names = strings_from(module.tables, header->names),
                .units = from(module.tables, header->units),
                .files = strings_from(module.tables, header->files),
                .programs = from(module.tables, header->programs),
                .functions = from(module.tables, header->functions),
                .before_1_20 = header->magic == PTD_GO_MAGIC_1_18,
                .n_functions = header->n_functions,
                .text = module.text,
        };
        PTD_FOREACH(address, module.later_words, PTD_ELEMENTS(module.later_words)) {
                go->function_data = ptd_binary_read_from(binary, *address);
                if (has_function_data(go))
                        return;
        }
        go->function_data = (ptd_elf_section){ 0 };
}

static bool read_line(const ptd_go_table *go, const go_function *function, uint64_t distance,
                      ptd_source_line *ret) {
        uint32_t file, path, line;

        if (!run_program(go, function->file_program, distance, &file) ||
            !run_program(go, function->line_program, distance, &line) ||
            !read_at(go->units, ((uint64_t) function->unit + file) * sizeof(path), &path, sizeof(path)))
                return false;
        *ret = (ptd_source_line){ .function = (const char *) from(go->names, function->name).data,
                                  .path = (const char *) from(go->files, path).data,
                                  .line = line,
                                  .built_realtime_ns = go->built_realtime_ns };
        return true;
}

/* Returns the number of frames. It is 0 where the line is that of an inlined function with no known name. */
static size_t look_up(const ptd_go_table *go, uint64_t offset,
                      ptd_source_line frames[static MAX_INLINE_DEPTH]) {
        size_t after = PTD_BISECT(i, 0, go->n_functions, index_entry(go, i).start <= offset);
        go_inline_tree tree;
        go_function function;
        uint64_t distance;
        bool has_tree;

        if (after == 0 || !read_function(go, after - 1, &function))
                return 0;
        has_tree = read_inline_tree(go, after - 1, &tree);
        distance = offset - function.start;
        for (size_t i = 0; i < MAX_INLINE_DEPTH && read_line(go, &function, distance, &frames[i]); i++) {
                go_inlined_call call;
                uint32_t number;

                if (!has_tree || !run_program(go, tree.program, distance, &number))
                        return i + 1;
                if (!read_inlined_call(go, &tree, number, &call))
                        break;
                frames[i].function = (const char *) go->names.data + call.name;
                distance = call.site;
        }
        return 0;
}

size_t ptd_go_table_find_lines(ptd_go_table *go, uint64_t address, const ptd_source_line **ret) {
        ptd_source_frames *result = ptd_map_get(&go->answers, address);

        if (!result) {
                ptd_source_line frames[MAX_INLINE_DEPTH];
                size_t count = look_up(go, address - go->text, frames);
                ptd_map_entry *entry = count > 0 ? ptd_map_ensure(&go->answers, address) : NULL;

                if (entry && (result = entry->pointer = malloc(sizeof(*result) + count * sizeof(*frames)))) {
                        result->count = count;
                        memcpy(result->frames, frames, count * sizeof(*frames));
                }
        }
        *ret = result ? result->frames : NULL;
        return result ? result->count : 0;
}
