/* From an address in a traced process to its module, function, source line and instruction.
 *
 * A module's symbols are read when it is first looked into, and its DWARF when a line is first asked for.
 * A module that cannot be read just has no names. Everything returned belongs to the ptd_symbols, and
 * every name is raw bytes: escape it before printing. Any thread may call ptd_symbols_locate() and
 * ptd_symbols_function() at any time. Use the rest from one thread at a time. */
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/symbols/function.h"

typedef struct ptd_symbols ptd_symbols;
typedef struct ptd_module ptd_module;

typedef struct ptd_location {
        const ptd_function *function; /* never NULL. Code split off as f.cold belongs to f. */
        /* The function's name, or that of the split-off part, and the distance from its start. NULL and 0
         * where the function is not bounded. */
        const char *label;
        uint64_t offset;
        bool entry;           /* the address is the function's first */
        const ptd_file *file; /* NULL if nothing was mapped there */
        ptd_module *module;   /* likewise */
        uint64_t file_offset;
        uint64_t link_address; /* as objdump and addr2line count */
        uint64_t start, end;   /* the addresses around this one that have the same label */
} ptd_location;

/* The bundle must outlive the object. */
int ptd_symbols_new(const ptd_bundle *bundle, ptd_symbols **ret, ptd_error *err);
void ptd_symbols_free(ptd_symbols *symbols);
PTD_DEFINE_CLEANUP(ptd_symbols, ptd_symbols_free)
const ptd_bundle *ptd_symbols_bundle(const ptd_symbols *symbols);

/* What ptd_symbols_locate() looks into, or NULL. */
const ptd_mapping *ptd_symbols_find_mapping(const ptd_process *process, uint64_t address, uint64_t time_ns);

/* With time_ns 0, in what was mapped last. */
void ptd_symbols_locate(ptd_symbols *symbols, const ptd_process *process, uint64_t address, uint64_t time_ns,
                        ptd_location *ret);

/* The id is that of a function that has been located. */
const ptd_function *ptd_symbols_function(const ptd_symbols *symbols, size_t id);

/* An order that is the same in each run. */
int ptd_function_compare(const ptd_function *a, const ptd_function *b);

/* Whether a name that a user typed means this function: its symbol or one of its aliases, or its
 * demangled name with or without the parameters. */
bool ptd_function_matches(const ptd_function *function, const char *name);

/* The source of a location, innermost first: the line itself, then each place it was inlined at. All but
 * the last are inlined functions. Returns how many there are, which is 0 without debug info. */
size_t ptd_location_source(const ptd_location *location, const ptd_source_line **ret);

/* Has another thread unpack the debug file that ptd_location_source() will need. */
void ptd_location_expect_source(const ptd_location *location);

/* Lets ptd_symbols_source_text() read this machine's files. A bundle chooses which, so only what stays with
 * the reader should ask for that. */
void ptd_symbols_quote_sources(ptd_symbols *symbols);
/* The start of a line's text without its indentation, for the caller to free. NULL if quoting is off, or the
 * file is missing or is not the one that was compiled. */
char *ptd_symbols_source_text(const ptd_symbols *symbols, const ptd_source_line *source);
/* The same for a whole file, as it is. */
char *ptd_symbols_source_file(const ptd_symbols *symbols, const ptd_source_line *source);

typedef struct ptd_instruction {
        const uint8_t *bytes;
        size_t length;
        const char *mnemonic; /* "call" */
        char text[128];       /* "call *0x8(%rax)", in AT&T syntax as LLDB and perf have it */
} ptd_instruction;

/* False if the code is missing or invalid. address is the one that was located. */
bool ptd_location_instruction(const ptd_location *location, uint64_t address, ptd_instruction *ret);

/* Where a file's DWARF is: its own system path, or the path of a separate debug file. NULL if none was
 * found. Asks debuginfod if DEBUGINFOD_URLS is set. */
const char *ptd_symbols_debug_file(ptd_symbols *symbols, const ptd_file *file);

/* Fits ptd_scan_options, with the ptd_symbols as userdata. */
bool ptd_symbols_leaves_function(const ptd_file *file, uint64_t from, uint64_t to, void *userdata);
