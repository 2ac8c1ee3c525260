/* PLT entries have no symbols, and their layout differs between linkers and with CET. But each one jumps
 * through a GOT slot, and that slot's relocation names the function. */
#include "lib/base/array.h"
#include "lib/base/map.h"
#include "lib/base/text.h"
#include "lib/symbols/symbol-table.h"

#define BND_PREFIX 0xf2
#define SHORT_ENTRY_BYTES 8
#define ENTRY_BYTES 16

static const char unnamed_ifunc[] = "ifunc";

typedef struct slot_names {
        ptd_map by_slot;
        ptd_map by_resolver; /* a slot of an IFUNC is named only by the resolver's address */
        const ptd_binary *binary;
        bool i386;
        uint64_t got; /* what %ebx holds in 32-bit code that is position-independent */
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

/* A 32-bit file keeps a relocation's addend in the slot itself. */
static uint64_t read_slot(const ptd_binary *binary, uint64_t address) {
        static const char *const tables[] = { ".got.plt", ".got" };
        uint32_t value = 0;

        for (size_t i = 0; i < PTD_ELEMENTS(tables); i++) {
                ptd_elf_section table = ptd_binary_read_section(binary, tables[i]);

                if (table.size >= sizeof(value) && address - table.address <= table.size - sizeof(value))
                        memcpy(&value, table.data + (address - table.address), sizeof(value));
        }
        return value;
}

static bool get_relocation(Elf_Data *data, int index, GElf_Rela *ret) {
        GElf_Rel plain;

        if (data && data->d_type == ELF_T_RELA)
                return gelf_getrela(data, index, ret);
        if (!gelf_getrel(data, index, &plain))
                return false;
        *ret = (GElf_Rela){ plain.r_offset, plain.r_info, 0 };
        return true;
}

_Static_assert(R_386_JMP_SLOT == R_X86_64_JUMP_SLOT && R_386_GLOB_DAT == R_X86_64_GLOB_DAT,
               "one test for both");

static int read_relocations(slot_names *names, Elf_Scn *section, const GElf_Shdr *header) {
        Elf *elf = names->binary->elf;
        Elf_Scn *symbols = elf_getscn(elf, header->sh_link);
        Elf_Data *data = elf_getdata(section, NULL), *symbol_data = elf_getdata(symbols, NULL);
        GElf_Shdr symbol_header = { 0 };
        GElf_Rela relocation;

        gelf_getshdr(symbols, &symbol_header);
        for (int i = 0; get_relocation(data, i, &relocation); i++) {
                uint64_t type = GELF_R_TYPE(relocation.r_info);
                const char *name = NULL;
                GElf_Sym symbol;

                if (type == (names->i386 ? R_386_IRELATIVE : R_X86_64_IRELATIVE))
                        name = ptd_map_get(&names->by_resolver,
                                           names->i386 ? read_slot(names->binary, relocation.r_offset)
                                                       : (uint64_t) relocation.r_addend)
                                       ?: unnamed_ifunc;
                else if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
                         gelf_getsym(symbol_data, GELF_R_SYM(relocation.r_info), &symbol))
                        name = elf_strptr(elf, symbol_header.sh_link, symbol.st_name);
                if (name && remember(&names->by_slot, relocation.r_offset, name) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int read_names(slot_names *names, const ptd_symbol_table *table) {
        GElf_Shdr header;

        PTD_FOREACH(symbol, table->symbols, table->n_symbols)
                if (symbol->indirect && remember(&names->by_resolver, symbol->address, symbol->name) < 0)
                        return -ENOMEM;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(names->binary->elf, section));)
                if (gelf_getshdr(section, &header) &&
                    (header.sh_type == SHT_RELA || header.sh_type == SHT_REL) &&
                    (header.sh_flags & SHF_ALLOC) && read_relocations(names, section, &header) < 0)
                        return -ENOMEM;
        return 0;
}

/* mold points %ebx at .got, and the others at .got.plt or, with -z now, at what has taken its place. The
 * lazy binder's entry tells: it jumps through the third slot of DT_PLTGOT. */
static uint64_t find_got(const ptd_binary *binary) {
        static const uint8_t jump_by_ebx[] = { 0xff, 0xa3 }, add_ebx[] = { 0x51, 0x8d, 0x8b };
        Elf_Data *dynamic = elf_getdata(ptd_binary_section_of_type(binary, SHT_DYNAMIC), NULL);
        ptd_elf_section plt = ptd_binary_read_section(binary, ".plt");
        const uint8_t *found;
        uint64_t table = 0;
        int32_t distance;
        GElf_Dyn entry;

        for (int i = 0; gelf_getdyn(dynamic, i, &entry); i++)
                if (entry.d_tag == DT_PLTGOT)
                        table = entry.d_un.d_ptr;
        if (plt.size < ENTRY_BYTES)
                return table;

        /* mold has "push %ecx; lea second_slot(%ebx), %ecx". */
        found = memmem(plt.data, ENTRY_BYTES - sizeof(distance), add_ebx, sizeof(add_ebx));
        if (found) {
                memcpy(&distance, found + sizeof(add_ebx), sizeof(distance));
                return table + sizeof(uint32_t) - distance;
        }
        found = memmem(plt.data, ENTRY_BYTES - sizeof(distance), jump_by_ebx, sizeof(jump_by_ebx));
        if (!found)
                return table;
        memcpy(&distance, found + sizeof(jump_by_ebx), sizeof(distance));
        return table + 2 * sizeof(uint32_t) - distance;
}

/* The slot that the instruction at this place jumps through, or 0. */
static uint64_t slot_used_at(const slot_names *names, ptd_elf_section plt, size_t at) {
        static const uint8_t load_r11[] = { 0x4c, 0x8b, 0x1d }; /* lld's retpolines */
        const uint8_t *code = plt.data + at;
        size_t length = 2 + sizeof(int32_t);
        int32_t operand;

        if (plt.size - at > length && !names->i386 && memcmp(code, load_r11, sizeof(load_r11)) == 0)
                length++;
        else if (plt.size - at < length || code[0] != 0xff || (code[1] != 0x25 && code[1] != 0xa3))
                return 0;
        memcpy(&operand, code + length - sizeof(operand), sizeof(operand));

        if (!names->i386)
                return plt.address + at + length + operand;
        return (uint32_t) (code[1] == 0xa3 ? names->got + operand : (uint64_t) operand);
}

/* An entry that is more than its jump, as with CET and in mold's, is a long one. */
static size_t entry_start(const uint8_t *code, size_t jump) {
        size_t start = jump > 0 && code[jump - 1] == BND_PREFIX ? jump - 1 : jump;

        return start % SHORT_ENTRY_BYTES == 0 ? start : jump - jump % ENTRY_BYTES;
}

static int add_stub(ptd_symbol_table *table, const char *name, ptd_elf_section plt, size_t at) {
        return ptd_symbol_table_add(table, (ptd_symbol){ .address = plt.address + at,
                                                         .size = plt.size - at,
                                                         .name = name,
                                                         .stub = true });
}

/* Each entry reaches to the section's end, until the next one cuts it short. */
static int add_entries(ptd_symbol_table *table, const slot_names *names, ptd_elf_section plt) {
        PTD_AUTO(ptd_map_clear) ptd_map labels = { 0 };
        bool named_from_start = false;

        /* Where an IFUNC's address is taken, lld moves its symbol from the resolver to the entry. */
        PTD_FOREACH(symbol, table->symbols, table->n_symbols)
                if (symbol->name && symbol->address - plt.address < plt.size &&
                    remember(&labels, symbol->address - plt.address, symbol->name) < 0)
                        return -ENOMEM;

        for (size_t at = 0; at < plt.size; at++) {
                uint64_t slot = slot_used_at(names, plt, at);
                const char *name = slot != 0 ? ptd_map_get(&names->by_slot, slot) : NULL;

                if (!name)
                        continue;
                if (name == unnamed_ifunc)
                        name = ptd_map_get(&labels, entry_start(plt.data, at)) ?: name;
                named_from_start |= entry_start(plt.data, at) == 0;
                if (add_stub(table, name, plt, entry_start(plt.data, at)) < 0)
                        return -ENOMEM;
        }
        /* What comes first is the way into the lazy binder. */
        return named_from_start ? 0 : add_stub(table, PTD_BINDER_NAME, plt, 0);
}

int ptd_symbol_table_add_stubs(ptd_symbol_table *table, const ptd_binary *binary) {
        static const char *const sections[] = { ".plt", ".plt.sec", ".plt.bnd", ".plt.got", ".iplt" };
        PTD_AUTO(slot_names_clear) slot_names names = { .binary = binary };
        GElf_Ehdr header;
        int r;

        names.i386 = gelf_getehdr(binary->elf, &header) && header.e_machine == EM_386;
        names.got = names.i386 ? find_got(binary) : 0;
        r = read_names(&names, table);
        for (size_t i = 0; r >= 0 && i < PTD_ELEMENTS(sections); i++) {
                ptd_elf_section plt = ptd_binary_read_section(binary, sections[i]);

                if (plt.size > 0)
                        r = add_entries(table, &names, plt);
        }
        return r;
}
