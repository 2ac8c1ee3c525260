/* The MD5 sums of source files that a DWARF 5 line table can hold. Clang writes them and GCC does not. */
#pragma once

#include "lib/symbols/binary.h"

/* The sum of a file of the table at that offset in .debug_line, or NULL. It points into the section. */
const uint8_t *ptd_source_checksum_find(ptd_elf_section lines, uint64_t table, size_t file);
bool ptd_source_checksum_matches(const uint8_t *checksum, const char *content, size_t size);
