/* The items that no packet stands for: a bundle's samples, and the gap of a thread of which nothing is left.
 */
#pragma once

#include "lib/bundle/schedule.h"
#include "lib/decode/timeline/item.h"

/* One thread's items, oldest first. Their ids are 1, 2, 3 and so on. Only the first can be a gap. */
typedef struct ptd_sample_list {
        const ptd_item *items;
        size_t count;
} ptd_sample_list;

/* A zeroed one is empty. */
typedef struct ptd_sample_index {
        ptd_sample *records; /* by thread, then time */
        size_t n_records;
        ptd_item *items;
        ptd_sample_list *lists; /* under the numbers of the schedule's threads */
} ptd_sample_index;

/* The bundle must outlive the index. */
int ptd_sample_index_init(ptd_sample_index *index, const ptd_bundle *bundle, const ptd_schedule *schedule);
void ptd_sample_index_clear(ptd_sample_index *index);

/* As ptd_thread_scan(). The gap comes in a batch of its own. */
int ptd_sample_list_scan(ptd_sample_list list, const ptd_scan_options *options, ptd_scan_fn fn,
                         void *userdata);
