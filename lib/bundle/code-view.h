/* The code in a process's address space during some time. */
#pragma once

#include "lib/bundle/bundle.h"

/* What all jobs share: when each process's mappings changed, and why files are missing. */
typedef struct ptd_code_index {
        const ptd_bundle *bundle;
        struct ptd_mapping_history *histories; /* one for each process */
        char **missing;                        /* one for each file */
} ptd_code_index;

int ptd_code_index_init(ptd_code_index *code_index, const ptd_bundle *bundle);
void ptd_code_index_clear(ptd_code_index *code_index);

/* Addresses that are alike: all in one piece of one file, or all without code for one reason. */
typedef struct ptd_code_range {
        uint64_t start, size;
        uint64_t bias; /* an address less its offset in the file */
        const ptd_file *file;
        const uint8_t *code; /* at start; NULL if there is none */
        const char *cause;   /* why not */
        bool ambiguous;      /* different code was here at different times */
        uint32_t tag;        /* of the view that it holds for */
} ptd_code_range;

/* The process's mappings must be sorted. */
ptd_code_range ptd_code_index_find(const ptd_code_index *code_index, const ptd_process *process,
                                   uint64_t address, uint64_t from_ns, uint64_t until_ns);

/* One job's look at one process, with the ranges that it used last. */
typedef struct ptd_code_view {
        const ptd_code_index *code_index;
        const ptd_process *process;
        uint64_t from_ns, until_ns;
        uint32_t tag; /* equal tags mean equal code at every address; never 0 */

        size_t first_epoch, last_epoch;
        uint32_t spare_tags;
        ptd_code_range ranges[32];
        unsigned last_used, next_free;
} ptd_code_view;

void ptd_code_view_set(ptd_code_view *view, const ptd_process *process, uint64_t from_ns, uint64_t until_ns);
/* Valid until the next call. */
const ptd_code_range *ptd_code_view_find(ptd_code_view *view, uint64_t address);
