/* The unwind and exception tables, which even a stripped binary keeps. Addresses are link-time ones. */
#pragma once

#include "lib/symbols/binary.h"

typedef struct ptd_unwind_entry {
        uint64_t address, size;
        uint64_t exception_table; /* 0 if no exception can land in this code */
} ptd_unwind_entry;

/* Stops at fn's first failure and returns it. Skips damaged entries. */
typedef int (*ptd_unwind_fn)(const ptd_unwind_entry *entry, void *userdata);
int ptd_eh_frame_visit(const ptd_binary *binary, ptd_unwind_fn fn, void *userdata);

/* Where an exception lands that passes through a call. */
typedef struct ptd_landing_pad {
        uint64_t address; /* 0 if it does not */
        bool catches;     /* some exceptions at least, and does not just clean up */
} ptd_landing_pad;

ptd_landing_pad ptd_eh_frame_landing_pad(const ptd_binary *binary, const ptd_unwind_entry *entry,
                                         uint64_t call_site);
