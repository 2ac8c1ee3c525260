/* What the threads waited for and who woke them, for the page, with each wording kept once. */
#pragma once

#include "lib/convert/export/slice-wait.h"

/* A zeroed one is empty. */
typedef struct ptd_wait_list {
        struct ptd_listed_wait *waits;
        size_t count;
        ptd_map by_hash;
} ptd_wait_list;

void ptd_wait_list_clear(ptd_wait_list *list);

/* Numbers count from 1. */
int ptd_wait_list_add(ptd_wait_list *list, const ptd_slice_wait *wait, uint64_t *ret_number);
void ptd_wait_list_describe(const ptd_wait_list *list, ptd_json *json, const char *key);
