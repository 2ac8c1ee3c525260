/* libdw splits .eh_frame into entries but leaves their pointers encoded. The encodings are in the LSB,
 * "DWARF Exception Header Encoding"; the exception table's layout is the Itanium C++ ABI's. */
#include "lib/symbols/eh-frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "lib/base/map.h"
#include "lib/symbols/byte-reader.h"

#define FORMAT_MASK 0x0f
#define BASE_MASK 0x70

static uint64_t read_number(ptd_byte_reader *r, uint8_t encoding) {
        switch (encoding & FORMAT_MASK) {
        case DW_EH_PE_uleb128:
                return ptd_read_uleb128(r);
        case DW_EH_PE_udata4:
                return ptd_read_fixed(r, 4);
        case DW_EH_PE_sdata4:
                return (int32_t) ptd_read_fixed(r, 4);
        case DW_EH_PE_absptr:
                return ptd_read_fixed(r, r->narrow ? 4 : 8);
        case DW_EH_PE_udata8:
        case DW_EH_PE_sdata8:
                return ptd_read_fixed(r, 8);
        default:
                r->failed = true;
                return 0;
        }
}

static uint64_t read_pointer(ptd_byte_reader *r, uint8_t encoding) {
        uint64_t here = (uintptr_t) r->at + r->bias, value = read_number(r, encoding);

        return value != 0 && (encoding & BASE_MASK) == DW_EH_PE_pcrel ? here + value : value;
}

/* How the entries that share a CIE write their pointers. */
typedef union encodings {
        struct {
                uint8_t address, exception_table;
        };
        uint64_t packed;
} encodings;

static encodings read_encodings(const Dwarf_CIE *cie, bool narrow) {
        encodings found = { .packed = 0 };
        ptd_byte_reader r = { .at = cie->augmentation_data, .narrow = narrow };

        found.exception_table = DW_EH_PE_omit;
        if (cie->augmentation[0] != 'z' || !r.at)
                return found;

        r.end = r.at + cie->augmentation_data_size;
        for (const char *letter = cie->augmentation + 1; *letter; letter++)
                if (*letter == 'R')
                        found.address = ptd_read_fixed(&r, 1);
                else if (*letter == 'L')
                        found.exception_table = ptd_read_fixed(&r, 1);
                else if (*letter == 'P')
                        read_pointer(&r, ptd_read_fixed(&r, 1));
        return found;
}

static bool read_entry(const Dwarf_FDE *fde, encodings how, const ptd_byte_reader *section,
                       ptd_unwind_entry *ret) {
        ptd_byte_reader r = {
                .at = fde->start, .end = fde->end, .bias = section->bias, .narrow = section->narrow
        };

        ret->address = read_pointer(&r, how.address);
        ret->size = read_number(&r, how.address);
        ret->exception_table = 0;
        if (how.exception_table != DW_EH_PE_omit && ptd_read_uleb128(&r) > 0)
                ret->exception_table = read_pointer(&r, how.exception_table);
        return !r.failed && ret->address != 0;
}

/* Reads a whole section. */
static bool open_section(const ptd_binary *binary, const char *name, Elf_Data **ret_data,
                         ptd_byte_reader *ret) {
        Elf_Scn *section = ptd_binary_section(binary, name);
        Elf_Data *data = elf_getdata(section, NULL);
        GElf_Shdr header;

        if (!data || !data->d_buf || !gelf_getshdr(section, &header))
                return false;
        *ret = (ptd_byte_reader){ .at = data->d_buf, .bias = header.sh_addr - (uintptr_t) data->d_buf };
        ret->end = ret->at + data->d_size;
        ret->narrow = gelf_getclass(binary->elf) == ELFCLASS32;
        *ret_data = data;
        return true;
}

int ptd_eh_frame_visit(const ptd_binary *binary, ptd_unwind_fn fn, void *userdata) {
        const unsigned char *ident = (unsigned char *) elf_getident(binary->elf, NULL);
        PTD_AUTO(ptd_map_clear) ptd_map cies = { 0 };
        Dwarf_CFI_Entry raw;
        Elf_Data *data;
        ptd_byte_reader section;

        if (!open_section(binary, ".eh_frame", &data, &section))
                return 0;

        for (Dwarf_Off at = 0, next; dwarf_next_cfi(ident, data, true, at, &next, &raw) == 0; at = next) {
                ptd_unwind_entry entry;
                ptd_map_entry *cie;
                int r;

                if (dwarf_cfi_cie_p(&raw)) {
                        cie = ptd_map_ensure(&cies, at);
                        if (!cie)
                                return -ENOMEM;
                        cie->number = read_encodings(&raw.cie, section.narrow).packed;
                        continue;
                }
                cie = ptd_map_find(&cies, raw.fde.CIE_pointer);
                if (!cie || !read_entry(&raw.fde, (encodings){ .packed = cie->number }, &section, &entry))
                        continue;
                r = fn(&entry, userdata);
                if (r < 0)
                        return r;
        }
        return 0;
}

#define SLEB128_SIGN 0x40

/* Actions are offsets from 1 on. Each begins with a signed number, which is positive for a caught type. */
static bool names_a_type(ptd_byte_reader actions, uint64_t action) {
        if (action - 1 >= (size_t) (actions.end - actions.at))
                return false;
        return actions.at[action - 1] != 0 && actions.at[action - 1] < SLEB128_SIGN;
}

ptd_landing_pad ptd_eh_frame_landing_pad(const ptd_binary *binary, const ptd_unwind_entry *entry,
                                         uint64_t call_site) {
        uint64_t base = entry->address, skip, size;
        uint8_t encoding;
        Elf_Data *data;
        ptd_byte_reader r, actions;

        if (!open_section(binary, ".gcc_except_table", &data, &r))
                return (ptd_landing_pad){ 0 };
        skip = entry->exception_table - ((uintptr_t) r.at + r.bias);
        if (skip >= data->d_size)
                return (ptd_landing_pad){ 0 };
        r.at += skip;

        encoding = ptd_read_fixed(&r, 1);
        if (encoding != DW_EH_PE_omit)
                base = read_pointer(&r, encoding);
        if (ptd_read_fixed(&r, 1) != DW_EH_PE_omit)
                ptd_read_uleb128(&r); /* where the caught types are */
        encoding = ptd_read_fixed(&r, 1);
        size = ptd_read_uleb128(&r);
        actions = r;
        if (size < (size_t) (r.end - r.at))
                r.end = r.at + size;
        actions.at = r.end;

        while (!r.failed && r.at < r.end) {
                uint64_t start = entry->address + read_number(&r, encoding);
                uint64_t length = read_number(&r, encoding);
                uint64_t pad = read_number(&r, encoding);
                uint64_t action = ptd_read_uleb128(&r);

                if (!r.failed && call_site - start < length && pad != 0)
                        return (ptd_landing_pad){ base + pad, names_a_type(actions, action) };
        }
        return (ptd_landing_pad){ 0 };
}
