/* One file of a bundle, read as far as it has been asked about. */
#pragma once

#include <pthread.h>

#include "lib/bundle/bundle.h"
#include "lib/format/elf.h"
#include "lib/symbols/cfi.h"
#include "lib/symbols/eh-frame.h"
#include "lib/symbols/go-table.h"
#include "lib/symbols/lines.h"
#include "lib/symbols/symbol-table.h"

typedef struct ptd_module {
        const ptd_file *file;
        const char *directory; /* of the bundle, or NULL */
        ptd_binary binary;     /* closed if the file cannot be read */
        ptd_elf layout;
        ptd_symbol_table table;
        ptd_binary embedded; /* its MiniDebugInfo */
        ptd_go_table go;
        bool has_static_libc;

        ptd_binary debug;
        ptd_dwarf_file dwarf;
        ptd_lines *lines;
        ptd_cfi cfi;
        ptd_map frame_layouts;       /* for code that has none of that */
        uint64_t n_run_instructions; /* to find those */
        ptd_unwind_entry *catchers;  /* the entries that have an exception table, sorted */
        size_t n_catchers;
        /* While it is unpacking, that thread owns the DWARF and this copy of the debug file. */
        pthread_t unpacker;
        ptd_binary packed;
        bool unpacking, debug_sought, lines_sought, catchers_sought;
} ptd_module;

/* Reads the layout and the symbols. */
void ptd_module_load(ptd_module *module, const ptd_file *file, const char *directory);
void ptd_module_clear(ptd_module *module);

const char *ptd_module_name(const ptd_module *module);
/* The file offset itself where the file's layout is unknown. */
uint64_t ptd_module_link_address(const ptd_module *module, uint64_t offset);
/* See ptd_symbols_debug_file(). */
const char *ptd_module_debug_file(ptd_module *module);
/* See ptd_location_expect_source(). */
void ptd_module_expect_lines(ptd_module *module);
/* NULL without debug info. */
ptd_lines *ptd_module_lines(ptd_module *module);
/* For reading where variables are, once there are lines. NULL if that is damaged. */
Dwarf *ptd_module_variables(ptd_module *module);
/* Appends the link-time addresses at which the code comes to a line of a file whose path ends so. */
int ptd_module_find_line(ptd_module *module, const char *file, uint64_t line, uint64_t **addresses,
                         size_t *count);
/* See ptd_location_source(). */
size_t ptd_module_source(ptd_module *module, uint64_t link_address, const ptd_source_line **ret);

/* For the call at this link-time address. */
ptd_landing_pad ptd_module_landing_pad(ptd_module *module, uint64_t call_site);
