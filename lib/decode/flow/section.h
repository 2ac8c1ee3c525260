/* Threads that share a segment must not each pay for all of it. The first time that it is decoded, it is cut
 * where the thread changes into sections, which keep what it takes to decode them alone. */
#pragma once

#include "lib/decode/flow/returns.h"
#include "lib/decode/packets/parsed.h"

/* All that concerns the time slices from first_slice up to the next section's. */
typedef struct ptd_section {
        ptd_entrance entrance; /* its offset is 0 in the first section, which begins at the PSB */
        uint32_t end_offset;   /* 0 in the last */
        uint32_t first_slice;
        uint32_t first_return, end_return; /* where it returns to from calls that came before it */
} ptd_section;

/* Those of one segment. Zeroed at first. */
typedef struct ptd_sections {
        ptd_section *items;
        size_t count;
        uint64_t *return_addresses;
        size_t n_return_addresses;
        bool probes;    /* targets that may be deferred were not trusted */
        bool by_libipt; /* which engine found them */
} ptd_sections;

void ptd_sections_clear(ptd_sections *sections);

/* Ends the last section, or a first one that it adds, and begins the next. */
int ptd_sections_cut(ptd_sections *sections, ptd_section next, ptd_returns *returns, const ptd_graph *graph);
/* Ends the last section. */
int ptd_sections_finish(ptd_sections *sections, ptd_returns *returns, const ptd_graph *graph);

const ptd_section *ptd_sections_find(const ptd_sections *sections, uint32_t slice);
/* Pushes the calls that a section returns from without having made them. */
void ptd_sections_recall(const ptd_sections *sections, const ptd_section *section, ptd_returns *returns);
