/* PLT entries have no symbols, and their layout differs between linkers and with CET. But each one jumps
 * through a GOT slot, and that slot's relocation names the function. */
#include "lib/base/array.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/symbols/symbol-table.h"

#define JUMP_SIZE 6
#define BND_PREFIX 0xf2
static const uint8_t jump_opcode[] = { 0xff, 0x25 }; /* jmp *disp32(%rip) */
static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

typedef struct slot_names {
        ptd_map by_slot;
        ptd_map by_resolver; /* a slot of an IFUNC is named only by the resolver's address */
} slot_names;

static void slot_names_clear(slot_names *names) {
        ptd_map_clear(&names->by_slot);
        ptd_map_clear(&names->by_resolver);
}

static int remember(ptd_map *map, uint64_t key, const char *name) {
        ptd_map_entry *entry = ptd_map_ensure(map, key);

        if (!entry)
                return -ENOMEM;
        if (!entry->pointer || strspn(name, "_") < strspn(entry->pointer, "_"))
                entry->pointer = (char *) name;
        return 0;
}

static int read_relocations(slot_names *names, Elf *elf, Elf_Scn *section, const GElf_Shdr *header) {
        Elf_Scn *symbols = elf_getscn(elf, header->sh_link);
        Elf_Data *data = elf_getdata(section, NULL), *symbol_data = elf_getdata(symbols, NULL);
        GElf_Shdr symbol_header = { 0 };
        GElf_Rela relocation;

        gelf_getshdr(symbols, &symbol_header);
        for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
                uint64_t type = GELF_R_TYPE(relocation.r_info);
                const char *name = NULL;
                GElf_Sym symbol;

                if (type == R_X86_64_IRELATIVE)
                        name = ptd_map_get(&names->by_resolver, relocation.r_addend);
                else if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
                         gelf_getsym(symbol_data, GELF_R_SYM(relocation.r_info), &symbol))
                        name = elf_strptr(elf, symbol_header.sh_link, symbol.st_name);
                if (name && remember(&names->by_slot, relocation.r_offset, name) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int read_names(slot_names *names, const ptd_symbol_table *table, Elf *elf) {
        GElf_Shdr header;

        PTD_FOREACH(symbol, table->symbols, table->n_symbols)
                if (symbol->indirect && remember(&names->by_resolver, symbol->address, symbol->name) < 0)
                        return -ENOMEM;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
                    read_relocations(names, elf, section, &header) < 0)
                        return -ENOMEM;
        return 0;
}

static size_t entry_start(const uint8_t *code, size_t jump) {
        size_t start = jump > 0 && code[jump - 1] == BND_PREFIX ? jump - 1 : jump;

        if (start >= sizeof(endbr64) &&
            memcmp(code + start - sizeof(endbr64), endbr64, sizeof(endbr64)) == 0)
                start -= sizeof(endbr64);
        return start;
}

static int add_stub(ptd_symbol_table *table, const char *name, uint64_t address, uint64_t end) {
        ptd_symbol stub = { .address = address, .size = end - address, .name = name, .stub = true };

        return ptd_symbol_table_add(table, stub);
}

/* Each entry reaches to the section's end, until the next one cuts it short. */
static int add_entries(ptd_symbol_table *table, const slot_names *names, const Elf_Data *data,
                       uint64_t base) {
        const uint8_t *code = data->d_buf;
        uint64_t end = base + data->d_size;
        bool named_from_start = false;

        for (size_t at = 0; at + JUMP_SIZE <= data->d_size; at++) {
                const char *name;
                int32_t distance;
                size_t start;

                if (memcmp(code + at, jump_opcode, sizeof(jump_opcode)) != 0)
                        continue;
                memcpy(&distance, code + at + sizeof(jump_opcode), sizeof(distance));
                name = ptd_map_get(&names->by_slot, base + at + JUMP_SIZE + distance);
                if (!name)
                        continue;

                start = entry_start(code, at);
                named_from_start |= start == 0;
                if (add_stub(table, name, base + start, end) < 0)
                        return -ENOMEM;
        }
        /* What comes first is the way into the lazy binder. */
        return named_from_start ? 0 : add_stub(table, PTD_BINDER_NAME, base, end);
}

int ptd_symbol_table_add_stubs(ptd_symbol_table *table, const ptd_binary *binary) {
        PTD_AUTO(slot_names_clear) slot_names names = { 0 };
        int r = read_names(&names, table, binary->elf);

        for (Elf_Scn *section = NULL; r >= 0 && (section = elf_nextscn(binary->elf, section));) {
                const Elf_Data *data;
                const char *name;
                GElf_Shdr header;

                if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
                        continue;
                name = ptd_binary_section_name(binary, &header);
                if (!ptd_skip_prefix(name, ".plt") && !ptd_streq(name, ".iplt"))
                        continue;
                data = elf_getdata(section, NULL);
                if (data && data->d_buf)
                        r = add_entries(table, &names, data, header.sh_addr);
        }
        return r;
}
