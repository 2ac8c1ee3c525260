/* An ELF file, opened for its sections. A zeroed one is closed. */
#pragma once

#include <gelf.h>

#include "lib/base/blob.h"

typedef struct ptd_binary {
        Elf *elf;
        ptd_blob own; /* the content and the path, if it was opened by path or unpacked */
} ptd_binary;

/* The blob must outlive the binary, and be writable: libelf rewrites the header of a section that it
 * decompresses. */
int ptd_binary_open_blob(ptd_binary *binary, const ptd_blob *blob);
int ptd_binary_open_path(ptd_binary *binary, const char *path);
/* MiniDebugInfo: the compressed file in .gnu_debugdata, in which Fedora and RHEL keep a stripped binary's
 * local symbols. */
int ptd_binary_open_embedded(ptd_binary *binary, const ptd_binary *outer);
void ptd_binary_close(ptd_binary *binary);

/* The first section of that name or type that has content, or NULL. */
Elf_Scn *ptd_binary_section(const ptd_binary *binary, const char *name);
Elf_Scn *ptd_binary_section_of_type(const ptd_binary *binary, unsigned type);
const char *ptd_binary_section_name(const ptd_binary *binary, const GElf_Shdr *header);

typedef struct ptd_elf_section {
        const uint8_t *data;
        size_t size;
        uint64_t address;
} ptd_elf_section;

/* Zeroed if there is none. */
ptd_elf_section ptd_binary_read_section(const ptd_binary *binary, const char *name);
/* From a link-time address to the end of its section. Zeroed if the file has no bytes for it. */
ptd_elf_section ptd_binary_read_from(const ptd_binary *binary, uint64_t address);

bool ptd_binary_has_dwarf(const ptd_binary *binary);
