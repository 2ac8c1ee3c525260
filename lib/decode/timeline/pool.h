/* Threads that run jobs in the order given. The thread that waits for one helps, as worker 0. */
#pragma once

#include <pthread.h>

#include "lib/base/macro.h"

typedef struct ptd_pool_job {
        void (*run)(struct ptd_pool_job *job, unsigned worker);
        struct ptd_pool_job *next;
        bool pending; /* queued or running */
} ptd_pool_job;

typedef struct ptd_pool {
        unsigned size; /* workers, the caller included */
        pthread_mutex_t lock;
        pthread_cond_t queued, finished;
        ptd_pool_job *first, *last;
        pthread_t *threads;
        unsigned n_threads, n_numbered, n_idle;
        bool closing;
} ptd_pool;

int ptd_pool_init(ptd_pool *pool, unsigned size);
/* Jobs that have not started are dropped. */
void ptd_pool_clear(ptd_pool *pool);

/* Threads start when there is work for them. If one cannot, the others do its share. */
void ptd_pool_submit(ptd_pool *pool, ptd_pool_job *job);
void ptd_pool_wait(ptd_pool *pool, ptd_pool_job *job);
