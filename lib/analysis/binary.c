#include "lib/analysis/binary.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "lib/base/text.h"

int ptd_binary_open_blob(ptd_binary *binary, const ptd_blob *blob) {
        if (!blob->data)
                return -ENOEXEC;

        /* libelf rewrites a section's header in place when it decompresses it. The mapping is private. */
        if (blob->storage == PTD_BLOB_MAPPED &&
            mprotect((void *) blob->data, blob->size, PROT_READ | PROT_WRITE) < 0)
                return ptd_errno();

        elf_version(EV_CURRENT);
        binary->elf = elf_memory((char *) blob->data, blob->size);
        if (elf_kind(binary->elf) != ELF_K_ELF) {
                elf_end(PTD_STEAL(binary->elf));
                return -ENOEXEC;
        }
        return 0;
}

int ptd_binary_open_path(ptd_binary *binary, const char *path) {
        int r = ptd_blob_map(&binary->own, AT_FDCWD, path);

        if (r >= 0)
                r = ptd_set_string(&binary->own.path, path);
        if (r >= 0)
                r = ptd_binary_open_blob(binary, &binary->own);
        if (r < 0)
                ptd_binary_close(binary);
        return r;
}

void ptd_binary_close(ptd_binary *binary) {
        elf_end(binary->elf);
        ptd_blob_clear(&binary->own);
        *binary = (ptd_binary){ 0 };
}

const char *ptd_binary_section_name(const ptd_binary *binary, const GElf_Shdr *header) {
        const char *name = NULL;
        size_t names;

        if (elf_getshdrstrndx(binary->elf, &names) == 0)
                name = elf_strptr(binary->elf, names, header->sh_name);
        return name ? name : "";
}

Elf_Scn *ptd_binary_section(const ptd_binary *binary, const char *name) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
                    ptd_streq(ptd_binary_section_name(binary, &header), name))
                        return section;
        return NULL;
}

Elf_Scn *ptd_binary_section_of_type(const ptd_binary *binary, unsigned type) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_type == type)
                        return section;
        return NULL;
}

bool ptd_binary_has_dwarf(const ptd_binary *binary) {
        return ptd_binary_section(binary, ".debug_info") || ptd_binary_section(binary, ".zdebug_info");
}
