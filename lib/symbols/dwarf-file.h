/* libdw's handle on the DWARF of one binary. Debug packages and Go compress it, and it is then unpacked
 * here, as far as it is needed. libdw would unpack all of it, take three times as long for zlib, and knows
 * zstd only from 0.189 on. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/symbols/binary.h"

typedef enum ptd_dwarf_part {
        PTD_DWARF_FRAMES,    /* call frame information */
        PTD_DWARF_SOURCE,    /* functions, types and lines */
        PTD_DWARF_LOCATIONS, /* of variables that move */
        PTD_DWARF_UNUSED,    /* macros, and indexes of names */
} ptd_dwarf_part;

/* A zeroed one is closed. */
typedef struct ptd_dwarf_file {
        Dwarf *dwarf;
        const ptd_binary *binary;
        ptd_binary unpacked;     /* has room for all parts; closed if nothing is compressed */
        unsigned tried, damaged; /* a bit for each part */
} ptd_dwarf_file;

/* The binary must outlive the file. It stays closed if the part cannot be read. */
bool ptd_dwarf_file_open(ptd_dwarf_file *file, const ptd_binary *binary, ptd_dwarf_part part);
/* Before libdw is asked about another part. False if that is damaged. */
bool ptd_dwarf_file_need(ptd_dwarf_file *file, ptd_dwarf_part part);
void ptd_dwarf_file_close(ptd_dwarf_file *file);

ptd_elf_section ptd_dwarf_file_section(const ptd_dwarf_file *file, const char *name);
