/* What a bundle needs to know of an ELF file: its identity and its layout. */
#pragma once

#include "lib/base/blob.h"

typedef struct ptd_elf_segment {
        uint64_t address, offset, size; /* as linked; the size in the file */
        bool executable;
} ptd_elf_segment;

typedef struct ptd_elf {
        char *build_id;            /* in lower-case hex; NULL if it has none */
        ptd_elf_segment *segments; /* every PT_LOAD; at least one */
        size_t n_segments;
} ptd_elf;

/* -ENOEXEC if the blob is no loadable ELF file. A PTD_BLOB_FD is read, never mapped, so it is safe on a
 * file that someone truncates. */
int ptd_elf_inspect(const ptd_blob *blob, ptd_elf *ret);
void ptd_elf_clear(ptd_elf *elf);

/* The link-time address of a file offset in an executable segment, or before it in its first page. */
bool ptd_elf_address_of(const ptd_elf *elf, uint64_t offset, uint64_t *ret);

/* Lower-case hex, for the caller to free. NULL if memory is short. */
char *ptd_build_id_format(const uint8_t *bytes, size_t size);
