/* At most a burst of events in an interval, which begins with the first of them. Zeroed is fresh. */
#pragma once

#include "lib/base/macro.h"

typedef struct ptd_ratelimit {
        uint64_t begin_ns;
        uint64_t count;
} ptd_ratelimit;

static inline bool ptd_ratelimit_allows(ptd_ratelimit *limit, uint64_t burst, uint64_t interval_ns,
                                        uint64_t now_ns) {
        if (limit->count == 0 || now_ns - limit->begin_ns >= interval_ns)
                *limit = (ptd_ratelimit){ .begin_ns = now_ns };
        if (limit->count >= burst)
                return false;

        limit->count++;
        return true;
}
