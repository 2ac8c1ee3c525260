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

/* 12 MiB a CPU is twice what rings of 4 MiB take, as the first recording leaves half of the budget free. */
static inline uint64_t ptd_default_budget_bytes(size_t n_cpus, uint64_t memory_bytes) {
        uint64_t bytes = PTD_MIN(12 * PTD_MIB * n_cpus, memory_bytes / 64);

        return PTD_MAX(bytes & ~(PTD_MIB - 1), 256 * PTD_MIB);
}

static inline uint64_t ptd_host_budget_bytes(void) {
        return ptd_default_budget_bytes(sysconf(_SC_NPROCESSORS_ONLN),
                                        (uint64_t) sysconf(_SC_PHYS_PAGES) * getpagesize());
}
