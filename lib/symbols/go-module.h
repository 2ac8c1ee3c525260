/* The record by which Go's runtime finds its tables: "moduledata" in runtime/symtab.go. Only it says where
 * they are and what they count from, whichever linker made the file. Addresses are link-time ones. */
#pragma once

#include "lib/symbols/binary.h"

#define PTD_GO_MAGIC_1_18 0xfffffff0
#define PTD_GO_MAGIC_1_20 0xfffffff1

typedef struct ptd_go_header {
        uint32_t magic;
        uint8_t padding[2], instruction_size, pointer_size;
        uint64_t n_functions, n_files, unused;
        uint64_t names, units, files, programs, functions; /* offsets from the header */
} ptd_go_header;

typedef struct ptd_go_module {
        ptd_go_header header;
        ptd_elf_section tables; /* from the header on */
        uint64_t text;
        /* One of these is the address of the functions' data. Which one differs between releases. */
        uint64_t later_words[16];
} ptd_go_module;

/* False unless it is a 64-bit file from Go 1.18 or later. */
bool ptd_go_module_find(const ptd_binary *binary, ptd_go_module *ret);
