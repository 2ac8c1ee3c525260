/* The code in a process's address space during some time. */
#pragma once

#include "lib/decode/packets/clock.h"

/* What all jobs share: when each process's mappings changed, and why files are missing. */
typedef struct ptd_spaces {
        const ptd_bundle *bundle;
        struct ptd_space_history *histories; /* one for each process */
        char **missing;                      /* one for each file */
} ptd_spaces;

int ptd_spaces_init(ptd_spaces *spaces, const ptd_bundle *bundle);
void ptd_spaces_clear(ptd_spaces *spaces);

/* Addresses that are alike: all in one piece of one file, or all without code for one reason. */
typedef struct ptd_window {
        uint64_t start, size;
        uint64_t bias; /* an address less its offset in the file */
        const ptd_file *file;
        const uint8_t *code; /* at start; NULL if there is none */
        const char *cause;   /* why not */
        bool ambiguous;      /* different code was here at different times */
        uint32_t tag;        /* of the view that it holds for */
} ptd_window;

/* The process's mappings must be sorted. */
ptd_window ptd_spaces_find(const ptd_spaces *spaces, const ptd_process *process, uint64_t address,
                           uint64_t from_ns, uint64_t until_ns);

/* One job's look at one process, with the windows that it used last. */
typedef struct ptd_view {
        const ptd_spaces *spaces;
        const ptd_process *process;
        uint64_t from_ns, until_ns;
        uint32_t tag; /* equal tags mean equal code at every address; never 0 */

        size_t first_epoch, last_epoch;
        uint32_t spare_tags;
        ptd_window windows[32];
        unsigned last_used, next_free;
} ptd_view;

void ptd_view_set(ptd_view *view, const ptd_process *process, uint64_t from_ns, uint64_t until_ns);
/* Valid until the next call. */
const ptd_window *ptd_view_find(ptd_view *view, uint64_t address);
