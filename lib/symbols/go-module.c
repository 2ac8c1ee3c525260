#include "lib/symbols/go-module.h"

/* Each one costs a search of the sections. */
#define MAX_LOOKALIKES 4096

typedef struct go_slice {
        uint64_t address, length, capacity;
} go_slice;

typedef struct go_record {
        uint64_t header;
        go_slice names, other_tables[5];
        uint64_t buckets, first_address, last_address, text;
        uint64_t section_bounds[15];
        uint64_t later_words[PTD_ELEMENTS(((ptd_go_module *) NULL)->later_words)];
} go_record;

/* lld and Go's own linker leave a pointer's place empty if the loader fills it in. */
static void relocate(const ptd_binary *binary, uint64_t address, uint64_t *words, size_t n_words) {
        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
                GElf_Shdr header;
                GElf_Rela entry;
                Elf_Data *data;

                if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
                        continue;
                data = elf_getdata(section, NULL);
                for (int i = 0; gelf_getrela(data, i, &entry); i++)
                        if (GELF_R_TYPE(entry.r_info) == R_X86_64_RELATIVE &&
                            (entry.r_offset - address) / sizeof(*words) < n_words)
                                words[(entry.r_offset - address) / sizeof(*words)] = entry.r_addend;
        }
}

/* The names follow the header, after some padding. */
static bool looks_like_record(const go_record *record) {
        uint64_t distance = record->names.address - record->header;

        return distance >= sizeof(ptd_go_header) && distance <= 2 * sizeof(ptd_go_header) &&
               record->names.length > 0 && record->names.length == record->names.capacity;
}

static bool read_record(const ptd_binary *binary, const go_record *record, ptd_go_module *ret) {
        ptd_go_module module = { .tables = ptd_binary_read_from(binary, record->header),
                                 .text = record->text };
        const ptd_go_header *header = &module.header;

        if (module.tables.size < sizeof(*header))
                return false;
        memcpy(&module.header, module.tables.data, sizeof(*header));
        if ((header->magic != PTD_GO_MAGIC_1_18 && header->magic != PTD_GO_MAGIC_1_20) ||
            header->pointer_size != sizeof(uint64_t) ||
            header->names != record->names.address - record->header)
                return false;
        memcpy(module.later_words, record->later_words, sizeof(module.later_words));
        *ret = module;
        return true;
}

bool ptd_go_module_find(const ptd_binary *binary, ptd_go_module *ret) {
        /* It has a section of its own from Go 1.26 on. */
        ptd_elf_section data = ptd_binary_read_section(
                binary, ptd_binary_section(binary, ".go.module") ? ".go.module" : ".noptrdata");
        size_t n_words = data.size / sizeof(uint64_t), n_tried = 0;
        PTD_AUTO(ptd_freep) uint64_t *words = data.size >= sizeof(go_record) ? malloc(data.size) : NULL;

        if (!words)
                return false;
        memcpy(words, data.data, data.size);
        relocate(binary, data.address, words, n_words);
        for (size_t i = 0; i + sizeof(go_record) / sizeof(*words) <= n_words && n_tried < MAX_LOOKALIKES;
             i++) {
                const go_record *record = (const go_record *) (words + i);

                if (!looks_like_record(record))
                        continue;
                if (read_record(binary, record, ret))
                        return true;
                n_tried++;
        }
        return false;
}
