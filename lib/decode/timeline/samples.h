/* The samples of a bundle, as items of each thread's timeline. */
#pragma once

#include "lib/decode/timeline/item.h"

/* A zeroed one is empty. */
typedef struct ptd_sample_index {
        ptd_sample *records; /* by thread, then time */
        ptd_item *items;     /* one for each record */
        size_t count;
} ptd_sample_index;

/* One thread's items, oldest first. Their ids are 1, 2, 3 and so on. */
typedef struct ptd_sample_list {
        const ptd_item *items;
        size_t count;
} ptd_sample_list;

/* The bundle must outlive the index. */
int ptd_sample_index_init(ptd_sample_index *index, const ptd_bundle *bundle);
void ptd_sample_index_clear(ptd_sample_index *index);

ptd_sample_list ptd_sample_index_find(const ptd_sample_index *index, int32_t pid, int32_t tid);
/* The part from one time until another, both included. 0 is open-ended. */
ptd_sample_list ptd_sample_list_between(ptd_sample_list list, uint64_t since_ns, uint64_t until_ns);
