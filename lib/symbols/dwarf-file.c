#include "lib/symbols/dwarf-file.h"

#include <libdeflate.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <zstd.h>

#include "lib/base/text.h"

/* ELFCOMPRESS_ZSTD, which older C libraries lack. */
#define COMPRESSED_WITH_ZSTD 2

/* A section's bytes in the file. Its type of compression is 0 if it has none. */
typedef struct packed_section {
        const uint8_t *data;
        size_t size, unpacked_size;
        unsigned compression;
        uint32_t name;
        ptd_dwarf_part part;
} packed_section;

static ptd_dwarf_part part_of(const char *name) {
        static const struct {
                const char *prefix;
                ptd_dwarf_part part;
        } parts[] = {
                { ".debug_frame", PTD_DWARF_FRAMES },      { ".debug_loc", PTD_DWARF_LOCATIONS },
                { ".debug_mac", PTD_DWARF_UNUSED },        { ".debug_names", PTD_DWARF_UNUSED },
                { ".debug_pub", PTD_DWARF_UNUSED },        { ".debug_gnu_pub", PTD_DWARF_UNUSED },
                { ".gnu_debugaltlink", PTD_DWARF_SOURCE }, { ".debug_", PTD_DWARF_SOURCE },
        };

        for (size_t i = 0; i < PTD_ELEMENTS(parts); i++)
                if (ptd_skip_prefix(name, parts[i].prefix))
                        return parts[i].part;
        return PTD_DWARF_UNUSED;
}

/* False if the file has no bytes for it. */
static bool read_packed(const ptd_binary *binary, size_t number, packed_section *ret) {
        size_t file_size = 0;
        const uint8_t *file = (const uint8_t *) elf_rawfile(binary->elf, &file_size);
        Elf_Scn *section = elf_getscn(binary->elf, number);
        GElf_Chdr compression;
        GElf_Shdr header;

        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
            header.sh_offset > file_size || header.sh_size > file_size - header.sh_offset)
                return false;
        *ret = (packed_section){ file + header.sh_offset, header.sh_size, header.sh_size,
                                 .name = header.sh_name,
                                 .part = part_of(ptd_binary_section_name(binary, &header)) };
        if (!(header.sh_flags & SHF_COMPRESSED))
                return true;
        if (ret->size < sizeof(compression) || !gelf_getchdr(section, &compression))
                return false;
        ret->data += sizeof(compression);
        ret->size -= sizeof(compression);
        ret->unpacked_size = compression.ch_size;
        ret->compression = compression.ch_type;
        return true;
}

static bool is_packed(const ptd_binary *binary) {
        const Elf64_Ehdr *header = elf64_getehdr(binary->elf);
        packed_section section;

        if (!header || header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_shstrndx >= header->e_shnum)
                return false;
        for (size_t i = 1; i < header->e_shnum; i++)
                if (read_packed(binary, i, &section) && section.compression != 0)
                        return true;
        return false;
}

/* out must have room for exactly its content. */
static bool unpack_section(const packed_section *section, uint8_t *out) {
        size_t size = section->unpacked_size, before = (uintptr_t) out % getpagesize();
        struct libdeflate_decompressor *inflater;
        bool whole;

        (void) madvise(out - before, before + size, MADV_POPULATE_WRITE);
        if (section->compression == 0)
                return size == section->size && memcpy(out, section->data, size);
        if (section->compression == COMPRESSED_WITH_ZSTD)
                return ZSTD_decompress(out, size, section->data, section->size) == size;
        inflater = section->compression == ELFCOMPRESS_ZLIB ? libdeflate_alloc_decompressor() : NULL;
        whole = inflater && libdeflate_zlib_decompress(inflater, section->data, section->size, out, size,
                                                       NULL) == LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(inflater);
        return whole;
}

/* Returns the size of an ELF file for the unpacked sections and their names, which keep their numbers. Fills
 * in their headers, unless that is NULL. */
static size_t lay_out(const ptd_binary *binary, Elf64_Shdr *headers) {
        const Elf64_Ehdr *old = elf64_getehdr(binary->elf);
        size_t end = sizeof(*old) + old->e_shnum * sizeof(*headers);
        packed_section section;

        for (size_t i = 1; i < old->e_shnum; i++) {
                if (!read_packed(binary, i, &section) ||
                    (section.part == PTD_DWARF_UNUSED && i != old->e_shstrndx))
                        continue;
                if (headers)
                        headers[i] = (Elf64_Shdr){
                                .sh_name = section.name,
                                .sh_type = i == old->e_shstrndx ? SHT_STRTAB : SHT_PROGBITS,
                                .sh_offset = end,
                                .sh_size = section.unpacked_size,
                        };
                end += section.unpacked_size + -section.unpacked_size % sizeof(uint64_t);
        }
        return end;
}

/* Unpacks those sections of a part that have room. The only one of PTD_DWARF_UNUSED is that of the names.
 * A damaged section is left out, unless libdw has seen it already: then this fails. */
static bool unpack_part(const ptd_dwarf_file *file, ptd_dwarf_part part) {
        Elf64_Ehdr *image = (Elf64_Ehdr *) file->unpacked.own.data;
        Elf64_Shdr *headers = (Elf64_Shdr *) (image + 1);
        packed_section section;

        for (size_t i = 1; i < image->e_shnum; i++) {
                if (headers[i].sh_size == 0 || !read_packed(file->binary, i, &section) ||
                    section.part != part ||
                    (section.unpacked_size == headers[i].sh_size &&
                     unpack_section(&section, (uint8_t *) image + headers[i].sh_offset)))
                        continue;
                if (file->dwarf)
                        return false;
                headers[i] = (Elf64_Shdr){ 0 };
        }
        return true;
}

static bool open_unpacked(ptd_dwarf_file *file, ptd_dwarf_part part) {
        size_t size = lay_out(file->binary, NULL);
        /* Only the pages that are written take memory. */
        Elf64_Ehdr *image =
                mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

        if (image == MAP_FAILED)
                return false;
        file->unpacked.own =
                (ptd_blob){ .storage = PTD_BLOB_MAPPED, .data = (uint8_t *) image, .size = size };
        *image = *elf64_getehdr(file->binary->elf);
        image->e_phoff = image->e_phnum = 0;
        image->e_shoff = sizeof(*image);
        lay_out(file->binary, (Elf64_Shdr *) (image + 1));
        return unpack_part(file, PTD_DWARF_UNUSED) && ptd_dwarf_file_need(file, part) &&
               ptd_binary_open_blob(&file->unpacked, &file->unpacked.own) >= 0;
}

static const ptd_binary *content_of(const ptd_dwarf_file *file) {
        return file->unpacked.elf ? &file->unpacked : file->binary;
}

bool ptd_dwarf_file_open(ptd_dwarf_file *file, const ptd_binary *binary, ptd_dwarf_part part) {
        *file = (ptd_dwarf_file){ .binary = binary };
        if (!is_packed(binary) || open_unpacked(file, part))
                file->dwarf = dwarf_begin_elf(content_of(file)->elf, DWARF_C_READ, NULL);
        if (!file->dwarf)
                ptd_dwarf_file_close(file);
        return file->dwarf;
}

bool ptd_dwarf_file_need(ptd_dwarf_file *file, ptd_dwarf_part part) {
        unsigned bit = 1U << part;

        if (file->unpacked.own.data && !(file->tried & bit) && !unpack_part(file, part))
                file->damaged |= bit;
        file->tried |= bit;
        return !(file->damaged & bit);
}

void ptd_dwarf_file_close(ptd_dwarf_file *file) {
        dwarf_end(file->dwarf);
        ptd_binary_close(&file->unpacked);
        *file = (ptd_dwarf_file){ 0 };
}

/* libdw has by now unpacked what was left to it. */
ptd_elf_section ptd_dwarf_file_section(const ptd_dwarf_file *file, const char *name) {
        return ptd_binary_read_section(content_of(file), name);
}
