/* Functions and source lines, as lib/symbols describes them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a function does to the call stack, beyond calling and returning. */
typedef enum ptd_function_role {
        PTD_ROLE_PLAIN,
        PTD_ROLE_STUB,   /* a PLT entry or a retpoline thunk */
        PTD_ROLE_BINDER, /* the PLT's way into the dynamic linker */
        PTD_ROLE_RETURN_THUNK,
        PTD_ROLE_SETJMP,
        PTD_ROLE_UNWIND, /* longjmp(), or the end of a throw */
        PTD_ROLE_SWAP_CONTEXT,
        PTD_ROLE_SET_CONTEXT,
        PTD_ROLE_SPLIT_STACK,  /* __morestack(), which runs its caller's body on a new part of the stack */
        PTD_ROLE_GO_SUSPEND,   /* saves a goroutine's place, and goes on on the thread's own stack */
        PTD_ROLE_GO_SCHEDULER, /* chooses another goroutine */
        PTD_ROLE_GO_RESUME,    /* jumps to a saved place */
} ptd_function_role;

/* There is one for each function of each file, so pointers may be compared. */
typedef struct ptd_function {
        /* Demangled. "read@plt" for a stub, "xz+0x4f20" for a function without a symbol, "[xz]" for all
         * of a module's code that is in no known function, "[unknown]" outside all modules. */
        const char *name;
        const char *symbol; /* as the file spells it; NULL without one */
        const char *module; /* the file's base name; "" outside all modules */
        uint32_t id;        /* 0, 1, 2, ... in order of first use, which differs from run to run */
        ptd_function_role role;
        bool bounded;     /* false for "[xz]" and "[unknown]" */
        bool static_libc; /* it is the C library's, in a static program */
} ptd_function;

typedef struct ptd_source_line {
        const char *function;  /* demangled; NULL if DWARF does not say */
        const char *path;      /* NULL if DWARF does not say */
        unsigned line, column; /* 0 if unknown */
        /* What tells the file that was compiled from a later one. */
        const uint8_t *checksum;    /* or NULL */
        uint64_t built_realtime_ns; /* the binary's mtime, or 0 */
} ptd_source_line;

/* An address's line, and then those of the calls that it was inlined at. */
typedef struct ptd_source_frames {
        size_t count;
        ptd_source_line frames[];
} ptd_source_frames;
