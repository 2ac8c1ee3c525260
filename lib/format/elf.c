/* The daemon runs this on files that traced programs made. libelf would begin by allocating for each section
 * that a file claims, and a sparse file can claim a billion. */
#include "lib/format/elf.h"

#include <elf.h>

#include "lib/base/array.h"

/* Far above what linkers write. They keep a made-up file from costing the daemon memory. */
#define MAX_PROGRAM_HEADERS 1024
#define MAX_NOTE_BYTES (64 * PTD_KIB)
#define MAX_BUILD_ID_BYTES 64

char *ptd_build_id_format(const uint8_t *bytes, size_t size) {
        char *text = calloc(2 * size + 1, 1);

        for (size_t i = 0; text && i < size; i++)
                sprintf(text + 2 * i, "%02x", bytes[i]);
        return text;
}

static uint64_t align_up(uint64_t value, uint64_t alignment) {
        return (value + alignment - 1) / alignment * alignment;
}

static int read_build_id(const ptd_blob *blob, const Elf64_Phdr *header, ptd_elf *elf) {
        uint64_t size = header->p_filesz, alignment = header->p_align == 8 ? 8 : 4;
        PTD_AUTO(ptd_freep) uint8_t *notes = NULL;
        int r;

        if (size == 0 || size > MAX_NOTE_BYTES)
                return 0;
        notes = malloc(size);
        r = notes ? ptd_blob_read_at(blob, header->p_offset, notes, size) : -ENOMEM;
        if (r < 0)
                return r == -ENOMEM ? r : 0;

        for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
                const Elf64_Nhdr *note = (const void *) (notes + at);
                uint64_t content = align_up(at + sizeof(*note) + note->n_namesz, alignment);

                if (content + note->n_descsz > size)
                        break;
                if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof(ELF_NOTE_GNU) &&
                    memcmp(note + 1, ELF_NOTE_GNU, note->n_namesz) == 0 && note->n_descsz > 0 &&
                    note->n_descsz <= MAX_BUILD_ID_BYTES) {
                        elf->build_id = ptd_build_id_format(notes + content, note->n_descsz);
                        return elf->build_id ? 0 : -ENOMEM;
                }
                at = align_up(content + note->n_descsz, alignment);
        }
        return 0;
}

static int add_segment(const Elf64_Phdr *header, ptd_elf *elf) {
        ptd_elf_segment *segment = PTD_APPEND(elf->segments, elf->n_segments);

        if (!segment)
                return -ENOMEM;
        *segment = (ptd_elf_segment){ header->p_vaddr, header->p_offset, header->p_filesz,
                                      header->p_flags & PF_X };
        return 0;
}

typedef union file_header {
        Elf64_Ehdr wide;
        Elf32_Ehdr narrow;
} file_header;

static bool is_wide(const file_header *file) {
        return file->wide.e_ident[EI_CLASS] == ELFCLASS64;
}

static int read_program_header(const ptd_blob *blob, const file_header *file, size_t index,
                               Elf64_Phdr *ret) {
        Elf32_Phdr narrow;
        int r;

        if (is_wide(file))
                return ptd_blob_read_at(blob, file->wide.e_phoff + index * sizeof(*ret), ret, sizeof(*ret));

        r = ptd_blob_read_at(blob, file->narrow.e_phoff + index * sizeof(narrow), &narrow, sizeof(narrow));
        if (r < 0)
                return r;
        *ret = (Elf64_Phdr){
                .p_type = narrow.p_type,
                .p_flags = narrow.p_flags,
                .p_offset = narrow.p_offset,
                .p_vaddr = narrow.p_vaddr,
                .p_filesz = narrow.p_filesz,
                .p_align = narrow.p_align,
        };
        return 0;
}

static int read_headers(const ptd_blob *blob, ptd_elf *elf) {
        file_header file;
        size_t count;
        int r = ptd_blob_read_at(blob, 0, &file, sizeof(file));

        if (r < 0)
                return r;
        count = is_wide(&file) ? file.wide.e_phnum : file.narrow.e_phnum;
        if (memcmp(file.wide.e_ident, ELFMAG, SELFMAG) != 0 || file.wide.e_ident[EI_DATA] != ELFDATA2LSB ||
            count > MAX_PROGRAM_HEADERS)
                return -ENOEXEC;

        for (size_t i = 0; i < count && r == 0; i++) {
                Elf64_Phdr header;

                r = read_program_header(blob, &file, i, &header);
                if (r == 0 && header.p_type == PT_LOAD)
                        r = add_segment(&header, elf);
                else if (r == 0 && header.p_type == PT_NOTE && !elf->build_id)
                        r = read_build_id(blob, &header, elf);
        }
        return r ?: elf->n_segments > 0 ? 0 : -ENOEXEC;
}

int ptd_elf_inspect(const ptd_blob *blob, ptd_elf *ret) {
        ptd_elf elf = { 0 };
        int r = read_headers(blob, &elf);

        if (r < 0) {
                ptd_elf_clear(&elf);
                return r == -ENOMEM ? r : -ENOEXEC;
        }
        *ret = elf;
        return 0;
}

void ptd_elf_clear(ptd_elf *elf) {
        free(elf->build_id);
        free(elf->segments);
        *elf = (ptd_elf){ 0 };
}

bool ptd_elf_address_of(const ptd_elf *elf, uint64_t offset, uint64_t *ret) {
        PTD_FOREACH(s, elf->segments, elf->n_segments)
                if (s->executable && offset >= (s->offset & ~(PTD_PAGE_BYTES - 1)) &&
                    offset < s->offset + s->size) {
                        *ret = s->address + (offset - s->offset);
                        return true;
                }
        return false;
}
