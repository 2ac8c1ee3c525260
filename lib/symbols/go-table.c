#include "lib/symbols/go-table.h"

#include "lib/base/bisect.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
/* Linkers pad a section by less. */
#define MAX_PADDING_BYTES 4096

typedef struct go_header {
        uint32_t magic;
        uint8_t padding[2], instruction_size, pointer_size;
        uint64_t n_functions, n_files, text;
        uint64_t names, units, files, programs, functions; /* offsets from the header */
} go_header;

/* The index is sorted, and has one more entry for where the last function ends. */
typedef struct go_index_entry {
        uint32_t start, function;
} go_index_entry;

typedef struct go_function {
        uint32_t start, name, arguments, defer_return;
        uint32_t stack_program, file_program, line_program;
        uint32_t n_programs, unit;
} go_function;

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

void ptd_go_table_open(ptd_go_table *go, const ptd_binary *binary) {
        ptd_elf_section whole = ptd_binary_read_section(binary, ".gopclntab"), text;
        go_header header;

        if (whole.size == 0)
                whole = ptd_binary_read_section(binary, ".data.rel.ro.gopclntab");
        if (!read_at(whole, 0, &header, sizeof(header)) || header.pointer_size != sizeof(uint64_t) ||
            (header.magic != MAGIC_1_18 && header.magic != MAGIC_1_20) ||
            header.n_functions >= from(whole, header.functions).size / sizeof(go_index_entry))
                return;
        *go = (ptd_go_table){
                .names = strings_from(whole, header.names),
                .units = from(whole, header.units),
                .files = strings_from(whole, header.files),
                .programs = from(whole, header.programs),
                .functions = from(whole, header.functions),
                .n_functions = header.n_functions,
                .text = header.text,
        };
        if (go->text != 0)
                return;

        /* The header leaves it to a relocation, or to the runtime. Without C code, Go's fills the section.
         */
        text = ptd_binary_read_section(binary, ".text");
        if (text.size - index_entry(go, go->n_functions).start < MAX_PADDING_BYTES)
                go->text = text.address;
        else
                go->n_functions = 0;
}

void ptd_go_table_clear(ptd_go_table *go) {
        PTD_MAP_FOREACH(ptd_source_line, line, &go->answers)
                free(line);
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

static bool look_up(const ptd_go_table *go, uint64_t offset, ptd_source_line *ret) {
        size_t after = PTD_BISECT(i, 0, go->n_functions, index_entry(go, i).start <= offset);
        uint32_t file, path, line;
        go_function function;

        if (after == 0 || !read_function(go, after - 1, &function) ||
            !run_program(go, function.file_program, offset - function.start, &file) ||
            !run_program(go, function.line_program, offset - function.start, &line) ||
            !read_at(go->units, ((uint64_t) function.unit + file) * sizeof(path), &path, sizeof(path)))
                return false;
        *ret = (ptd_source_line){ .path = (const char *) from(go->files, path).data,
                                  .line = line,
                                  .built_realtime_ns = go->built_realtime_ns };
        return true;
}

const ptd_source_line *ptd_go_table_find_line(ptd_go_table *go, uint64_t address) {
        const ptd_source_line *known = ptd_map_get(&go->answers, address);
        ptd_map_entry *entry;
        ptd_source_line line;

        if (known || !look_up(go, address - go->text, &line))
                return known;
        entry = ptd_map_ensure(&go->answers, address);
        if (!entry || !(entry->pointer = malloc(sizeof(line))))
                return NULL;
        return memcpy(entry->pointer, &line, sizeof(line));
}
