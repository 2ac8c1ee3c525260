/* libdw skips the sums. The header's layout is in section 6.2.4 of DWARF 5. */
#include "lib/symbols/source-checksum.h"

#include <dwarf.h>

#include "lib/symbols/byte-reader.h"

#define MD5_BYTES 16
#define MAX_COLUMNS 16

/* libiberty has this, but does not install its header. */
void *md5_buffer(const char *buffer, size_t size, void *ret);

/* The list of directories, or that of files. */
typedef struct entry_list {
        struct {
                uint64_t content, form;
        } columns[MAX_COLUMNS];
        size_t n_columns, offset_bytes;
        uint64_t n_entries;
        bool has_checksums;
} entry_list;

static void skip(ptd_byte_reader *r, uint64_t size) {
        r->failed |= size > (size_t) (r->end - r->at);
        r->at += r->failed ? 0 : size;
}

static void skip_value(ptd_byte_reader *r, uint64_t form, size_t offset_bytes) {
        switch (form) {
        case DW_FORM_string:
                return skip(r, strnlen((const char *) r->at, r->end - r->at) + 1);
        case DW_FORM_strp:
        case DW_FORM_line_strp:
                return skip(r, offset_bytes);
        case DW_FORM_udata:
                return (void) ptd_read_uleb128(r);
        case DW_FORM_data1:
                return skip(r, 1);
        case DW_FORM_data2:
                return skip(r, 2);
        case DW_FORM_data16:
                return skip(r, MD5_BYTES);
        default:
                r->failed = true;
        }
}

static entry_list begin_list(ptd_byte_reader *r, size_t offset_bytes) {
        entry_list list = { .n_columns = ptd_read_fixed(r, 1), .offset_bytes = offset_bytes };

        r->failed |= list.n_columns == 0 || list.n_columns > MAX_COLUMNS;
        for (size_t i = 0; i < list.n_columns && !r->failed; i++) {
                list.columns[i].content = ptd_read_uleb128(r);
                list.columns[i].form = ptd_read_uleb128(r);
                list.has_checksums |= list.columns[i].content == DW_LNCT_MD5;
        }
        list.n_entries = ptd_read_uleb128(r);
        return list;
}

/* Returns the sum in the last of them. */
static const uint8_t *skip_entries(ptd_byte_reader *r, const entry_list *list, uint64_t count) {
        const uint8_t *checksum = NULL;

        for (; count > 0 && !r->failed; count--)
                for (size_t i = 0; i < list->n_columns; i++) {
                        if (list->columns[i].content == DW_LNCT_MD5 &&
                            list->columns[i].form == DW_FORM_data16)
                                checksum = r->at;
                        skip_value(r, list->columns[i].form, list->offset_bytes);
                }
        return r->failed ? NULL : checksum;
}

const uint8_t *ptd_source_checksum_find(ptd_elf_section lines, uint64_t table, size_t file) {
        static const uint8_t none[MD5_BYTES];
        size_t offset_bytes = sizeof(uint32_t);
        const uint8_t *checksum;
        ptd_byte_reader r;
        entry_list list;

        if (table >= lines.size)
                return NULL;
        r = (ptd_byte_reader){ .at = lines.data + table, .end = lines.data + lines.size };
        if (ptd_read_fixed(&r, offset_bytes) == UINT32_MAX) {
                offset_bytes = sizeof(uint64_t);
                skip(&r, offset_bytes);
        }
        if (ptd_read_fixed(&r, 2) != 5)
                return NULL;
        /* Two sizes, the header's length and five parameters; then a byte for each standard opcode. */
        skip(&r, 2 + offset_bytes + 5);
        skip(&r, ptd_read_fixed(&r, 1) - 1);

        list = begin_list(&r, offset_bytes);
        skip_entries(&r, &list, list.n_entries);
        list = begin_list(&r, offset_bytes);
        checksum = list.has_checksums && file < list.n_entries ? skip_entries(&r, &list, file + 1) : NULL;
        /* The GNU assembler writes zeros for a file whose sum it was not told. */
        return checksum && memcmp(checksum, none, MD5_BYTES) != 0 ? checksum : NULL;
}

bool ptd_source_checksum_matches(const uint8_t *checksum, const char *content, size_t size) {
        uint8_t actual[MD5_BYTES];

        return memcmp(md5_buffer(content, size, actual), checksum, MD5_BYTES) == 0;
}
