/* The code that a thread ran: what its process had mapped, and the function and line at an address.
 *
 * Each result is a struct whose first field the caller sets to its size, so that it can grow. The traced
 * program chose the bytes of all strings: escape them before printing. Times are those of
 * ptd_cursor_time(); with a time of 0, an address is looked up in what was mapped there last. */
#pragma once

#include <ptd/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Executable memory. Its strings and bytes are valid while the trace is open. */
typedef struct ptd_mapping_info {
        size_t size;
        uint64_t start, end;
        uint64_t file_offset;
        uint64_t from_ns, until_ns; /* 0 is open-ended. Of two that overlap, the later one counts. */
        const char *path;           /* on the traced host; or a name such as [vdso] or //anon */
        const char *build_id;       /* in lower-case hex; NULL if there is none */
        const uint8_t *file;        /* the whole file as it was; NULL if the bundle lacks it */
        size_t file_size;
        const char *missing; /* why the bundle lacks it, or NULL */
} ptd_mapping_info;

/* These return 1 with a mapping of the thread's process, 0 if there is none, or a negative errno. Indexes
 * count from 0, in the order of addresses. */
PTD_PUBLIC int ptd_thread_mapping(const ptd_thread *thread, size_t index, ptd_mapping_info *ret);
PTD_PUBLIC int ptd_thread_find_mapping(const ptd_thread *thread, uint64_t address, uint64_t time_ns,
                                       ptd_mapping_info *ret);

/* Reads each file's symbols and debug info when they are first needed, and owns the strings that it returns.
 * It finds separate debug files as ptctl does. Free it before its trace. */
typedef struct ptd_symbolizer ptd_symbolizer;

PTD_PUBLIC int ptd_symbolizer_new(ptd_trace *trace, ptd_symbolizer **ret, ptd_error *err);
PTD_PUBLIC void ptd_symbolizer_free(ptd_symbolizer *symbolizer);

typedef struct ptd_function_info {
        size_t size;
        /* As ptctl shows it: demangled, "read@plt" for a stub, "xz+0x4f20" for a function without a symbol,
         * "[xz]" for code in no known function. Code that was split off as f.cold belongs to f. */
        const char *name;
        const char *symbol; /* as the file spells it; NULL without one */
        const char *module; /* the file's base name */
        uint64_t id;        /* the same for all addresses of a function; 1, 2, ... in order of first use */
        uint64_t link_address; /* the address as objdump and addr2line count it */
        uint64_t start, end;   /* all of these addresses have this result, while the mapping lasts */
} ptd_function_info;

/* Returns 1 with the function at an address, 0 if nothing was mapped there, or a negative errno. */
PTD_PUBLIC int ptd_symbolizer_function(ptd_symbolizer *symbolizer, const ptd_thread *thread,
                                       uint64_t address, uint64_t time_ns, ptd_function_info *ret);

typedef struct ptd_line_info {
        size_t size;
        const char *function;  /* demangled; NULL if the debug info does not say */
        const char *path;      /* likewise */
        unsigned line, column; /* 0 if unknown */
} ptd_line_info;

/* Depth 0 is the line at an address; if that is in an inlined function, depth 1 is where it was inlined, and
 * so on. Returns 1 with a line, 0 past the last or without debug info, or a negative errno. */
PTD_PUBLIC int ptd_symbolizer_line(ptd_symbolizer *symbolizer, const ptd_thread *thread, uint64_t address,
                                   uint64_t time_ns, size_t depth, ptd_line_info *ret);

#ifdef __cplusplus
}
#endif
