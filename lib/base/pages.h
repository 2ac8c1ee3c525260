/* Memory that is about to be filled. */
#pragma once

#include <sys/mman.h>

#include "lib/base/macro.h"

/* Has the kernel give it pages now, which is much quicker than a fault for each. It is only a hint. */
static inline void ptd_pages_fill(const void *start, size_t size_bytes) {
        size_t before = (uintptr_t) start % getpagesize();

        (void) madvise((char *) start - before, before + size_bytes, MADV_POPULATE_WRITE);
}
