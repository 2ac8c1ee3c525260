#include "lib/symbols/symbol-table.h"

#include <Zydis/Zydis.h>
#include <zlib.h>

#include "lib/base/array.h"
#include "lib/base/bisect.h"
#include "lib/symbols/eh-frame.h"
#include "lib/symbols/names.h"

#define FEW_SYMBOLS 32

int ptd_symbol_table_add(ptd_symbol_table *table, ptd_symbol symbol) {
        ptd_symbol *slot = PTD_APPEND(table->symbols, table->n_symbols);

        if (!slot)
                return -ENOMEM;
        *slot = symbol;
        return 0;
}

/* Assembly often leaves a label without type or size. It then reaches as far as its section, until
 * make_ranges() cuts it at the next symbol. Returns 0 for what is not code. */
static uint64_t code_size(const ptd_binary *binary, const GElf_Sym *symbol) {
        int type = GELF_ST_TYPE(symbol->st_info);
        GElf_Shdr section;

        if (symbol->st_shndx == SHN_UNDEF ||
            (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE))
                return 0;
        if (type != STT_NOTYPE && symbol->st_size > 0)
                return symbol->st_size;
        if (!gelf_getshdr(elf_getscn(binary->elf, symbol->st_shndx), &section) ||
            !(section.sh_flags & SHF_EXECINSTR) || symbol->st_value - section.sh_addr >= section.sh_size)
                return 0;
        return section.sh_addr + section.sh_size - symbol->st_value;
}

/* mold labels its PLT, which plt.c names better. */
static bool is_plt_label(const char *name) {
        const char *mark = strrchr(name, '$');

        return mark && (ptd_streq(mark, "$plt") || ptd_streq(mark, "$pltgot"));
}

int ptd_symbol_table_add_section(ptd_symbol_table *table, const ptd_binary *binary, unsigned type) {
        Elf_Scn *section = ptd_binary_section_of_type(binary, type);
        Elf_Data *data = elf_getdata(section, NULL);
        uint32_t unit = 0;
        GElf_Shdr header;
        GElf_Sym entry;

        if (!data || !gelf_getshdr(section, &header))
                return 0;

        for (int i = 0; gelf_getsym(data, i, &entry); i++) {
                ptd_symbol symbol = {
                        .address = entry.st_value,
                        .size = code_size(binary, &entry),
                        .unit = unit,
                        .local = GELF_ST_BIND(entry.st_info) == STB_LOCAL,
                        .indirect = GELF_ST_TYPE(entry.st_info) == STT_GNU_IFUNC,
                        .exported = type == SHT_DYNSYM,
                        .label = GELF_ST_TYPE(entry.st_info) == STT_NOTYPE || entry.st_size == 0,
                };

                if (GELF_ST_TYPE(entry.st_info) == STT_FILE)
                        unit++;
                if (symbol.size == 0)
                        continue;
                symbol.name = elf_strptr(binary->elf, header.sh_link, entry.st_name);
                /* Reading each name of a large program would take milliseconds. */
                if (!symbol.name || entry.st_name == 0 ||
                    (symbol.local && (!*symbol.name || is_plt_label(symbol.name))))
                        continue;
                if (ptd_symbol_table_add(table, symbol) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int add_unwind_entry(const ptd_unwind_entry *entry, void *table) {
        return ptd_symbol_table_add(table, (ptd_symbol){ .address = entry->address, .size = entry->size });
}

/* Among aliases, people know read better than __libc_read, and free better than cfree. */
static int compare_names(const ptd_symbol *a, const ptd_symbol *b) {
        int order;

        if (!a->name || !b->name)
                return !a->name - !b->name;
        order = PTD_COMPARE(b->stub, a->stub);
        if (order == 0)
                order = PTD_COMPARE(a->label, b->label);
        if (order == 0)
                order = PTD_COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));
        if (order == 0)
                order = PTD_COMPARE(a->local, b->local);
        if (order == 0)
                order = PTD_COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"));
        return order != 0 ? order : strcmp(a->name, b->name);
}

static int compare_symbols(const void *left, const void *right) {
        const ptd_symbol *a = left, *b = right;

        return a->address != b->address ? PTD_COMPARE(a->address, b->address) : compare_names(a, b);
}

/* Most buckets have a few, in order or nearly so. */
static void sort_bucket(ptd_symbol *symbols, size_t count) {
        if (count > FEW_SYMBOLS) {
                qsort(symbols, count, sizeof(*symbols), compare_symbols);
                return;
        }
        for (size_t i = 1; i < count; i++)
                for (size_t j = i; j > 0 && compare_symbols(&symbols[j - 1], &symbols[j]) > 0; j--)
                        symbols[j] = PTD_EXCHANGE(symbols[j - 1], symbols[j]);
}

/* Sorting all at once would take a large program longer than decoding its trace, so they are first dealt
 * into as many buckets of addresses. */
static int sort_symbols(ptd_symbol_table *table) {
        size_t count = table->n_symbols;
        PTD_AUTO(ptd_freep) size_t *ends = calloc(count + 1, sizeof(*ends));
        uint64_t lowest = UINT64_MAX, highest = 0;
        ptd_symbol *sorted;
        unsigned shift = 0;

        if (count < 2)
                return 0;
        PTD_FOREACH(symbol, table->symbols, count) {
                lowest = PTD_MIN(lowest, symbol->address);
                highest = PTD_MAX(highest, symbol->address);
        }
        while ((highest - lowest) >> shift >= count)
                shift++;
        sorted = ends ? reallocarray(NULL, count, sizeof(*sorted)) : NULL;
        if (!sorted)
                return -ENOMEM;

        PTD_FOREACH(symbol, table->symbols, count)
                ends[((symbol->address - lowest) >> shift) + 1]++;
        for (size_t i = 1; i < count; i++)
                ends[i] += ends[i - 1];
        PTD_FOREACH(symbol, table->symbols, count)
                sorted[ends[(symbol->address - lowest) >> shift]++] = *symbol;
        for (size_t i = 0, start = 0; i < count; start = ends[i++])
                sort_bucket(sorted + start, ends[i] - start);

        free(PTD_EXCHANGE(table->symbols, sorted));
        return 0;
}

/* A label or an unwind entry inside a function does not begin another. */
static bool lies_inside(const ptd_symbol *symbol, const ptd_symbol_range *range) {
        if (symbol->address >= range->end || range->symbols->label)
                return false;
        return symbol->label || (!symbol->name && range->symbols->name);
}

static int make_ranges(ptd_symbol_table *table) {
        ptd_symbol_range *last = NULL;

        PTD_FOREACH(symbol, table->symbols, table->n_symbols) {
                uint64_t end = symbol->address + symbol->size;

                if (last && symbol->address == last->start) {
                        last->n_symbols++;
                        continue;
                }
                if (end <= symbol->address || (last && lies_inside(symbol, last)))
                        continue;
                if (last)
                        last->end = PTD_MIN(last->end, symbol->address);

                last = PTD_APPEND(table->ranges, table->n_ranges);
                if (!last)
                        return -ENOMEM;
                *last = (ptd_symbol_range){ symbol->address, end, symbol, 1 };
        }
        return 0;
}

/* Up to where no instruction runs on or branches further. */
static uint64_t reach_bytes(const uint8_t *code, uint64_t size) {
        ZydisDecodedInstruction d;
        uint64_t at = 0, farthest = 0;
        ZydisDecoder decoder;

        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        while (ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code + at, size - at, &d))) {
                at += d.length;
                /* A long jump is rather a tail call. */
                if ((d.meta.category == ZYDIS_CATEGORY_COND_BR ||
                     d.meta.branch_type == ZYDIS_BRANCH_TYPE_SHORT) &&
                    at + d.raw.imm[0].value.u < size)
                        farthest = PTD_MAX(farthest, at + d.raw.imm[0].value.u);
                if (at > farthest && (d.mnemonic == ZYDIS_MNEMONIC_RET || d.mnemonic == ZYDIS_MNEMONIC_JMP))
                        return at;
        }
        return size;
}

/* In a stripped library, a label would lend its name to all the nameless functions after it. */
static void trim_exported_labels(ptd_symbol_table *table, const ptd_binary *binary) {
        const ptd_elf_section text = ptd_binary_read_section(binary, ".text");

        if (gelf_getclass(binary->elf) != ELFCLASS64)
                return;
        PTD_FOREACH(range, table->ranges, table->n_ranges) {
                const ptd_symbol *last_alias = &range->symbols[range->n_symbols - 1];

                if (range->symbols->exported && range->symbols->label && last_alias->label &&
                    range->start >= text.address && range->end - text.address <= text.size)
                        range->end = range->start + reach_bytes(text.data + (range->start - text.address),
                                                                range->end - range->start);
        }
}

static size_t part_of(const ptd_symbol_table *table, uint64_t address) {
        return (address - table->ranges->start) >> table->part_shift;
}

static int divide_ranges(ptd_symbol_table *table) {
        size_t index = 0;

        if (table->n_ranges == 0)
                return 0;
        while (part_of(table, table->ranges[table->n_ranges - 1].end) > table->n_ranges)
                table->part_shift++;
        table->first_in_part = reallocarray(NULL, table->n_ranges + 2, sizeof(*table->first_in_part));
        if (!table->first_in_part)
                return -ENOMEM;
        for (size_t part = 0; part < table->n_ranges + 2; part++) {
                while (index < table->n_ranges && part_of(table, table->ranges[index].end) < part)
                        index++;
                table->first_in_part[part] = index;
        }
        return 0;
}

int ptd_symbol_table_finish(ptd_symbol_table *table, const ptd_binary *binary) {
        /* Even a symbol table may have lost its local symbols. */
        int r = ptd_eh_frame_visit(binary, add_unwind_entry, table);

        if (r >= 0)
                r = ptd_symbol_table_add_stubs(table, binary);
        if (r >= 0)
                r = sort_symbols(table) ?: make_ranges(table);
        if (r < 0)
                return r;
        trim_exported_labels(table, binary);
        return divide_ranges(table);
}

void ptd_symbol_table_clear(ptd_symbol_table *table) {
        free(table->symbols);
        free(table->ranges);
        free(table->first_in_part);
        free(table->next_by_name);
        ptd_map_clear(&table->first_by_name);
        *table = (ptd_symbol_table){ 0 };
}

size_t ptd_symbol_table_search(const ptd_symbol_table *table, uint64_t address) {
        size_t part;

        if (table->n_ranges == 0 || address < table->ranges->start)
                return 0;
        part = PTD_MIN(part_of(table, address), table->n_ranges);
        return PTD_BISECT(i, table->first_in_part[part], table->first_in_part[part + 1],
                          table->ranges[i].end <= address);
}

const ptd_symbol_range *ptd_symbol_table_find(const ptd_symbol_table *table, uint64_t address) {
        size_t index = ptd_symbol_table_search(table, address);

        return index < table->n_ranges && table->ranges[index].start <= address ? &table->ranges[index]
                                                                                : NULL;
}

static int index_names(ptd_symbol_table *table) {
        table->next_by_name = calloc(table->n_symbols + 1, sizeof(*table->next_by_name));
        for (size_t i = table->n_symbols; table->next_by_name && i > 0; i--) {
                const ptd_symbol *symbol = &table->symbols[i - 1];
                ptd_map_entry *first;

                if (!symbol->name || symbol->stub)
                        continue;
                first = ptd_map_ensure(&table->first_by_name, crc32_z(0, (const uint8_t *) symbol->name,
                                                                      strcspn(symbol->name, "@")));
                if (!first)
                        return -ENOMEM;
                table->next_by_name[i] = PTD_EXCHANGE(first->number, i);
        }
        return table->next_by_name ? 0 : -ENOMEM;
}

const ptd_symbol_range *ptd_symbol_table_parent(ptd_symbol_table *table, const ptd_symbol_range *range) {
        const ptd_symbol *part = range->symbols, *best = NULL;
        size_t length = part->name && !part->stub ? ptd_symbol_parent_length(part->name) : 0;
        const ptd_symbol_range *parent;
        const ptd_map_entry *first;

        if (length == 0 || (!table->next_by_name && index_names(table) < 0))
                return range;

        first = ptd_map_find(&table->first_by_name, crc32_z(0, (const uint8_t *) part->name, length));
        for (size_t i = first ? first->number : 0; i > 0; i = table->next_by_name[i]) {
                const ptd_symbol *symbol = &table->symbols[i - 1];

                if (strncmp(symbol->name, part->name, length) != 0 || strcspn(symbol->name, "@") != length)
                        continue;
                if (symbol->local && symbol->unit == part->unit) {
                        best = symbol;
                        break;
                }
                if (!best || !symbol->local)
                        best = symbol;
        }
        parent = best ? ptd_symbol_table_find(table, best->address) : NULL;
        return parent ? parent : range;
}
