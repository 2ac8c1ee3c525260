#include "lib/decode/timeline/jobs.h"

int ptd_jobs_init(ptd_jobs *jobs, ptd_engines *engines, unsigned count) {
        *jobs = (ptd_jobs){ .engines = engines, .decoders = calloc(count, sizeof(*jobs->decoders)) };
        return jobs->decoders ? ptd_pool_init(&jobs->pool, count) : -ENOMEM;
}

void ptd_jobs_clear(ptd_jobs *jobs) {
        unsigned count = jobs->pool.size;

        ptd_pool_clear(&jobs->pool);
        for (unsigned i = 0; i < count; i++)
                ptd_decoder_free(jobs->decoders[i]);
        free(jobs->decoders);
        *jobs = (ptd_jobs){};
}

ptd_decoder *ptd_jobs_decoder(ptd_jobs *jobs, unsigned worker) {
        if (!jobs->decoders[worker])
                jobs->decoders[worker] = ptd_decoder_new(jobs->engines);
        return jobs->decoders[worker];
}
