/* An ELF file without its DWARF, made up as it is read. The loaded segments stay where they are. After them
 * come the other sections that name functions, and then new section headers, so any tool can read the
 * result. */
#pragma once

#include "lib/base/blob.h"

/* -ENOEXEC if it is no loadable file, -EFBIG if it loads more than limit_bytes. If the sections are damaged,
 * or take more than as much again, the excerpt is the loaded part alone. */
int ptd_elf_excerpt_size(const ptd_blob *file, uint64_t limit_bytes, uint64_t *ret);

/* As pread() on the excerpt, but with a negative errno. It keeps no state, and reads the headers each time.
 */
ssize_t ptd_elf_excerpt_read(const ptd_blob *file, uint64_t limit_bytes, void *buffer, size_t size,
                             uint64_t offset);
