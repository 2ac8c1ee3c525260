/* The threads that decode, each with a decoder of its own. */
#pragma once

#include "lib/decode/flow/segment.h"
#include "lib/decode/timeline/pool.h"

typedef struct ptd_jobs {
        ptd_engines *engines;
        ptd_pool pool;
        ptd_decoder **decoders; /* one for each of the pool's workers */
} ptd_jobs;

/* Clear them on failure too. */
int ptd_jobs_init(ptd_jobs *jobs, ptd_engines *engines, unsigned count);
void ptd_jobs_clear(ptd_jobs *jobs);
/* Only the pool's worker of that number may ask. NULL if memory is short. */
ptd_decoder *ptd_jobs_decoder(ptd_jobs *jobs, unsigned worker);
