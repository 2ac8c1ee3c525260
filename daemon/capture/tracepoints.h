/* The ids of the tracepoints that reveal a crash. */
#pragma once

#include "lib/base/macro.h"

/* 0 for one that could not be found. */
typedef struct ptd_tracepoints {
        uint64_t signal_deliver;
        uint64_t oom_mark_victim;
} ptd_tracepoints;

/* Where tracefs is not mounted, this needs CAP_SYS_ADMIN for a mount that nobody else sees. */
void ptd_tracepoints_find(ptd_tracepoints *ret);
