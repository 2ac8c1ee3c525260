#include "lib/decode/timeline/pool.h"

#include <signal.h>

int ptd_pool_init(ptd_pool *pool, unsigned size) {
        *pool = (ptd_pool){
                .size = size,
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .queued = PTHREAD_COND_INITIALIZER,
                .finished = PTHREAD_COND_INITIALIZER,
                .threads = calloc(size, sizeof(*pool->threads)),
        };
        return pool->threads ? 0 : -ENOMEM;
}

void ptd_pool_clear(ptd_pool *pool) {
        if (pool->n_threads > 0) {
                pthread_mutex_lock(&pool->lock);
                pool->closing = true;
                pthread_cond_broadcast(&pool->queued);
                pthread_mutex_unlock(&pool->lock);
        }
        for (unsigned i = 0; i < pool->n_threads; i++)
                pthread_join(pool->threads[i], NULL);
        free(pool->threads);
        *pool = (ptd_pool){};
}

/* Called with the lock held. */
static void run_first(ptd_pool *pool, unsigned worker) {
        ptd_pool_job *job = pool->first;

        pool->first = job->next;
        pthread_mutex_unlock(&pool->lock);
        job->run(job, worker);
        pthread_mutex_lock(&pool->lock);
        job->pending = false;
        pthread_cond_signal(&pool->finished);
}

static void *work(void *userdata) {
        ptd_pool *pool = userdata;
        unsigned worker;

        pthread_mutex_lock(&pool->lock);
        worker = ++pool->n_numbered;
        while (!pool->closing) {
                if (pool->first) {
                        run_first(pool, worker);
                        continue;
                }
                pool->n_idle++;
                pthread_cond_wait(&pool->queued, &pool->lock);
                pool->n_idle--;
        }
        pthread_mutex_unlock(&pool->lock);
        return NULL;
}

static void add_thread(ptd_pool *pool) {
        pthread_attr_t attributes;
        sigset_t all;

        /* Signals are the program's business. */
        sigfillset(&all);
        sigdelset(&all, SIGBUS);
        sigdelset(&all, SIGSEGV);
        pthread_attr_init(&attributes);
        pthread_attr_setsigmask_np(&attributes, &all);
        if (pthread_create(&pool->threads[pool->n_threads], &attributes, work, pool) == 0)
                pool->n_threads++;
        pthread_attr_destroy(&attributes);
}

void ptd_pool_submit(ptd_pool *pool, ptd_pool_job *job) {
        pthread_mutex_lock(&pool->lock);
        job->pending = true;
        job->next = NULL;
        if (pool->first)
                pool->last->next = job;
        else
                pool->first = job;
        pool->last = job;

        if (pool->n_idle > 0)
                pthread_cond_signal(&pool->queued);
        if ((pool->n_idle == 0 || pool->first != job) && pool->n_threads + 1 < pool->size)
                add_thread(pool);
        pthread_mutex_unlock(&pool->lock);
}

void ptd_pool_wait(ptd_pool *pool, ptd_pool_job *job) {
        pthread_mutex_lock(&pool->lock);
        while (job->pending)
                if (pool->first)
                        run_first(pool, 0);
                else
                        pthread_cond_wait(&pool->finished, &pool->lock);
        pthread_mutex_unlock(&pool->lock);
}
