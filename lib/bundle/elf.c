#include "lib/bundle/elf.h"

#include <gelf.h>

#include "lib/base/array.h"

#define PAGE_BYTES UINT64_C(4096)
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

static int read_build_id(Elf *file, const GElf_Phdr *header, ptd_elf *elf) {
        size_t name, description;
        Elf_Data *notes;
        GElf_Nhdr note;

        if (header->p_filesz > MAX_NOTE_BYTES)
                return 0;
        notes = elf_getdata_rawchunk(file, header->p_offset, header->p_filesz,
                                     header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);

        for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &description)) > 0;) {
                const uint8_t *bytes = notes->d_buf;

                if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
                    memcmp(bytes + name, ELF_NOTE_GNU, note.n_namesz) != 0 || note.n_descsz == 0 ||
                    note.n_descsz > MAX_BUILD_ID_BYTES)
                        continue;
                elf->build_id = ptd_build_id_format(bytes + description, note.n_descsz);
                return elf->build_id ? 0 : -ENOMEM;
        }
        return 0;
}

static int add_segment(const GElf_Phdr *header, ptd_elf *elf) {
        ptd_elf_segment *segment = PTD_APPEND(elf->segments, elf->n_segments);

        if (!segment)
                return -ENOMEM;
        *segment = (ptd_elf_segment){ header->p_vaddr, header->p_offset, header->p_filesz,
                                      header->p_flags & PF_X };
        return 0;
}

static int read_headers(Elf *file, ptd_elf *elf) {
        size_t count;
        int r = 0;

        if (elf_getphdrnum(file, &count) < 0 || count > MAX_PROGRAM_HEADERS)
                return -ENOEXEC;

        for (size_t i = 0; i < count && r == 0; i++) {
                GElf_Phdr header;

                if (!gelf_getphdr(file, i, &header))
                        return -ENOEXEC;
                if (header.p_type == PT_LOAD)
                        r = add_segment(&header, elf);
                else if (header.p_type == PT_NOTE && !elf->build_id)
                        r = read_build_id(file, &header, elf);
        }
        return r ?: elf->n_segments > 0 ? 0 : -ENOEXEC;
}

int ptd_elf_inspect(const ptd_blob *blob, ptd_elf *ret) {
        ptd_elf elf = { 0 };
        Elf *file;
        int r;

        if (blob->size < sizeof(Elf64_Ehdr))
                return -ENOEXEC;

        elf_version(EV_CURRENT);
        errno = 0;
        if (blob->storage == PTD_BLOB_FD)
                file = elf_begin(blob->fd, ELF_C_READ, NULL);
        else
                file = elf_memory((char *) blob->data, blob->size);
        r = file ? read_headers(file, &elf) : -ENOEXEC;
        /* libelf's own error codes are private, and a failed allocation must not pass for a bad file. */
        if (errno == ENOMEM)
                r = -ENOMEM;
        elf_end(file);

        if (r < 0)
                ptd_elf_clear(&elf);
        else
                *ret = elf;
        return r;
}

void ptd_elf_clear(ptd_elf *elf) {
        free(elf->build_id);
        free(elf->segments);
        *elf = (ptd_elf){ 0 };
}

bool ptd_elf_address_of(const ptd_elf *elf, uint64_t offset, uint64_t *ret) {
        PTD_FOREACH(s, elf->segments, elf->n_segments)
                if (s->executable && offset >= (s->offset & ~(PAGE_BYTES - 1)) &&
                    offset < s->offset + s->size) {
                        *ret = s->address + (offset - s->offset);
                        return true;
                }
        return false;
}
