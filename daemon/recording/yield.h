/* Lending the PT unit to other programs. It is taken back once the last borrower has gone and the unit is
 * free again. */
#pragma once

#include "daemon/recording/registry.h"

typedef struct ptd_yield {
        ptd_registry *registry;
        size_t n_borrowers;
        bool yielded;
        sd_event_source *retry;
} ptd_yield;

int ptd_yield_init(ptd_yield *yield, ptd_registry *registry);
/* The unit is not taken back after this. */
void ptd_yield_clear(ptd_yield *yield);

void ptd_yield_begin(ptd_yield *yield);
void ptd_yield_end(ptd_yield *yield);
