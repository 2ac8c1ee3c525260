/* Growing arrays, kept as a pointer and a count. The capacity follows from the count. */
#pragma once

#include "lib/base/macro.h"

void *ptd_array_append(void *items_pointer, size_t *count, size_t item_size);

/* Adds a zeroed item and yields its address, or NULL if memory is short. Earlier items may move. The array
 * must start as NULL and grow only this way; its count may be lowered freely. */
#define PTD_APPEND(items, count) ((__typeof__(items)) ptd_array_append(&(items), &(count), sizeof(*(items))))

#define PTD_FOREACH(item, items, count) \
        for (__typeof__(*(items)) *item = (items); item && item < (items) + (count); item++)

/* qsort(), for arrays that may be NULL when empty. */
#define PTD_SORT(items, count, compare)                                     \
        do {                                                                \
                if ((count) > 1)                                            \
                        qsort((items), (count), sizeof(*(items)), compare); \
        } while (0)
