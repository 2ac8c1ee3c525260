#include "lib/symbols/module.h"

#include "lib/base/text.h"
#include "lib/symbols/c-library.h"
#include "lib/symbols/debug-file.h"

static const char *system_path(const ptd_module *module) {
        return module->file->system_path ? module->file->system_path : "";
}

static void seek_debug_file(ptd_module *module) {
        const char *copy = module->file->content.path;
        PTD_AUTO(ptd_freep) char *in_bundle = NULL;

        if (PTD_EXCHANGE(module->debug_sought, true) || !module->binary.elf)
                return;
        if (copy && copy[0] != '/' && module->directory)
                in_bundle = ptd_format("%s/%s", module->directory, copy);
        ptd_debug_file_find(&module->binary,
                            (const char *[]){ system_path(module), in_bundle ?: copy, NULL },
                            &module->debug);
}

static int add_symbols(ptd_module *module) {
        ptd_symbol_table *table = &module->table;

        if (ptd_binary_section_of_type(&module->debug, SHT_SYMTAB))
                return ptd_symbol_table_add_section(table, &module->debug, SHT_SYMTAB);
        if (ptd_binary_section_of_type(&module->binary, SHT_SYMTAB))
                return ptd_symbol_table_add_section(table, &module->binary, SHT_SYMTAB);

        ptd_binary_open_embedded(&module->embedded, &module->binary);
        return ptd_symbol_table_add_section(table, &module->binary, SHT_DYNSYM)
                ?: ptd_symbol_table_add_section(table, &module->embedded, SHT_SYMTAB)
                ?: ptd_go_table_add_symbols(&module->go, table);
}

void ptd_module_load(ptd_module *module, const ptd_file *file, const char *directory) {
        *module = (ptd_module){ .file = file, .directory = directory };

        if (!file->content.data || ptd_elf_inspect(&file->content, &module->layout) < 0 ||
            ptd_binary_open_blob(&module->binary, &file->content) < 0)
                return;
        if (!ptd_binary_has_dwarf(&module->binary))
                seek_debug_file(module);
        ptd_go_table_open(&module->go, &module->binary);
        module->go.built_realtime_ns = file->modified_realtime_ns;
        if (add_symbols(module) < 0 || ptd_symbol_table_finish(&module->table, &module->binary) < 0)
                ptd_symbol_table_clear(&module->table);
        module->has_static_libc = ptd_c_library_is_linked(&module->table, &module->binary);
}

static void finish_unpacking(ptd_module *module) {
        if (PTD_EXCHANGE(module->unpacking, false))
                pthread_join(module->unpacker, NULL);
}

void ptd_module_clear(ptd_module *module) {
        finish_unpacking(module);
        free(module->catchers);
        ptd_cfi_clear(&module->cfi);
        PTD_MAP_FOREACH(void, layout, &module->frame_layouts)
                free(layout);
        ptd_map_clear(&module->frame_layouts);
        ptd_dwarf_file_close(&module->dwarf);
        ptd_lines_free(module->lines);
        ptd_binary_close(&module->packed);
        ptd_symbol_table_clear(&module->table);
        ptd_elf_clear(&module->layout);
        ptd_go_table_clear(&module->go);
        ptd_binary_close(&module->embedded);
        ptd_binary_close(&module->debug);
        ptd_binary_close(&module->binary);
}

const char *ptd_module_name(const ptd_module *module) {
        return basename(system_path(module));
}

uint64_t ptd_module_link_address(const ptd_module *module, uint64_t offset) {
        uint64_t address;

        return ptd_elf_address_of(&module->layout, offset, &address) ? address : offset;
}

const char *ptd_module_debug_file(ptd_module *module) {
        if (ptd_binary_has_dwarf(&module->binary))
                return system_path(module);
        seek_debug_file(module);
        return ptd_binary_has_dwarf(&module->debug) ? module->debug.own.path : NULL;
}

static void *unpack(void *userdata) {
        ptd_module *module = userdata;

        ptd_dwarf_file_open(&module->dwarf, &module->packed, PTD_DWARF_SOURCE);
        return NULL;
}

/* The file is opened once more, since threads cannot share what libelf has open. */
void ptd_module_expect_lines(ptd_module *module) {
        if (!module->lines_sought && !module->packed.elf && module->debug.own.path &&
            ptd_binary_open_path(&module->packed, module->debug.own.path) >= 0)
                module->unpacking = pthread_create(&module->unpacker, NULL, unpack, module) == 0;
}

static bool open_dwarf(ptd_module *module) {
        finish_unpacking(module);
        return module->dwarf.dwarf ||
               ptd_dwarf_file_open(&module->dwarf,
                                   ptd_binary_has_dwarf(&module->binary) ? &module->binary : &module->debug,
                                   PTD_DWARF_SOURCE);
}

ptd_lines *ptd_module_lines(ptd_module *module) {
        if (!PTD_EXCHANGE(module->lines_sought, true)) {
                const char *place = ptd_module_debug_file(module);

                if (place && open_dwarf(module))
                        module->lines =
                                ptd_lines_new(&module->dwarf, place, module->file->modified_realtime_ns);
        }
        return module->lines;
}

Dwarf *ptd_module_variables(ptd_module *module) {
        return ptd_dwarf_file_need(&module->dwarf, PTD_DWARF_LOCATIONS) ? module->dwarf.dwarf : NULL;
}

size_t ptd_module_source(ptd_module *module, uint64_t link_address, const ptd_source_line **ret) {
        size_t count = ptd_module_lines(module) ? ptd_lines_find(module->lines, link_address, ret) : 0;

        return count ?: ptd_go_table_find_lines(&module->go, link_address, ret);
}

static int add_catcher(const ptd_unwind_entry *entry, void *userdata) {
        ptd_module *module = userdata;
        ptd_unwind_entry *slot;

        if (entry->exception_table == 0)
                return 0;
        slot = PTD_APPEND(module->catchers, module->n_catchers);
        if (!slot)
                return -ENOMEM;
        *slot = *entry;
        return 0;
}

static int compare_catchers(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_unwind_entry *) a)->address, ((const ptd_unwind_entry *) b)->address);
}

static int compare_address(const void *key, const void *element) {
        const ptd_unwind_entry *entry = element;
        uint64_t address = *(const uint64_t *) key;

        return address < entry->address ? -1 : address - entry->address >= entry->size;
}

ptd_landing_pad ptd_module_landing_pad(ptd_module *module, uint64_t call_site) {
        const ptd_unwind_entry *entry;

        if (!PTD_EXCHANGE(module->catchers_sought, true)) {
                ptd_eh_frame_visit(&module->binary, add_catcher, module);
                PTD_SORT(module->catchers, module->n_catchers, compare_catchers);
        }
        if (module->n_catchers == 0)
                return (ptd_landing_pad){ 0 };
        entry = bsearch(&call_site, module->catchers, module->n_catchers, sizeof(*entry), compare_address);
        return entry ? ptd_eh_frame_landing_pad(&module->binary, entry, call_site) : (ptd_landing_pad){ 0 };
}
