/* The times in which something was not recorded. */
#pragma once

#include "lib/bundle/bundle.h"

/* Beyond this many, the two oldest become one. */
#define PTD_MAX_PAUSES 1024

typedef struct ptd_pause_entry {
        uint64_t from_ns, until_ns;
        const char *cause;             /* a literal */
        int cpu;                       /* or PTD_ANY_CPU */
        uint64_t no_switches_until_ns; /* set if context switches were not recorded either, until then */
} ptd_pause_entry;

typedef struct ptd_pauses {
        ptd_pause_entry *entries; /* in the order of their ends */
        size_t count;
} ptd_pauses;

/* Short of memory, it stretches the last entry instead, so that a gap is never left unmarked. */
void ptd_pauses_add(ptd_pauses *pauses, ptd_pause_entry entry);
/* Adds those that ended after the bundle's recording began. */
int ptd_pauses_export(const ptd_pauses *pauses, ptd_bundle *bundle);
