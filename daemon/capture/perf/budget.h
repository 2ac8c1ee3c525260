/* Accounting for ring memory, which the kernel pins and charges to no memory cgroup. */
#pragma once

#include "lib/base/macro.h"

/* A charge counts against a budget and all its parents. The limit may be changed at any time; one below
 * used_bytes only refuses further charges. */
typedef struct ptd_budget {
        uint64_t limit_bytes;
        uint64_t used_bytes;
        struct ptd_budget *parent;
} ptd_budget;

/* The largest charge that would succeed. */
uint64_t ptd_budget_available(const ptd_budget *budget);
/* -EDQUOT, with nothing changed, if it does not fit. */
int ptd_budget_charge(ptd_budget *budget, uint64_t bytes);
void ptd_budget_refund(ptd_budget *budget, uint64_t bytes);
