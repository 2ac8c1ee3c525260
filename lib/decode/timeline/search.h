/* Finds where threads ran any of some addresses, at about the speed of decoding: it looks at each node of
 * the graph once, and not at each instruction that ran. */
#pragma once

#include "lib/decode/timeline/scan.h"

typedef struct ptd_search ptd_search;

/* The addresses must be sorted, and outlive the search. NULL if memory is short. */
ptd_search *ptd_search_new(ptd_trace *trace, const uint64_t *addresses, size_t n_addresses);
void ptd_search_free(ptd_search *search);
PTD_DEFINE_CLEANUP(ptd_search, ptd_search_free)

typedef struct ptd_search_range {
        ptd_direction direction;
        /* Only items with these ids count. The near one moves up to what has not been searched yet. */
        uint64_t first_id, last_id;
        uint64_t limit_ns; /* the search may stop past this time; 0 is none */
        bool gaps;         /* are found too */
} ptd_search_range;

/* It may move a cursor. Any result but 0 ends the search and is returned by it. */
typedef int (*ptd_hit_fn)(uint64_t id, void *userdata);

/* Calls fn with each hit, in the range's direction. Returns 0 at the limit, and at the end of the range,
 * where first_id has passed last_id. */
int ptd_search_thread(ptd_search *search, ptd_thread *thread, ptd_search_range *range, ptd_hit_fn fn,
                      void *userdata);
