#include "daemon/base/worker.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/eventfd.h>

/* The queue belongs to the loop. The thread sees only `current`, between the post of `wake` and its own
 * write to done_fd. */
struct ptd_worker {
        STAILQ_HEAD(, ptd_job) queue;
        ptd_job *current;
        const char *name;
        sem_t wake;
        int done_fd;
        sd_event_source *source;
        pthread_t thread;
        bool has_thread;
};

static void *work(void *userdata) {
        ptd_worker *worker = userdata;

        pthread_setname_np(pthread_self(), worker->name);
        for (;;) {
                if (sem_wait(&worker->wake) < 0)
                        continue;
                if (!worker->current)
                        return NULL;

                worker->current->run(worker->current);
                eventfd_write(worker->done_fd, 1);
        }
}

static void start_next(ptd_worker *worker) {
        if (worker->current || STAILQ_EMPTY(&worker->queue))
                return;

        worker->current = STAILQ_FIRST(&worker->queue);
        STAILQ_REMOVE_HEAD(&worker->queue, link);
        sem_post(&worker->wake);
}

/* Blocks until the job in progress, which there must be, is complete. */
static void complete_current(ptd_worker *worker) {
        eventfd_t count;
        ptd_job *job;

        if (eventfd_read(worker->done_fd, &count) < 0)
                return;

        job = PTD_STEAL(worker->current);
        job->finish(job);
        start_next(worker);
}

static int on_done(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, PTD_UNUSED uint32_t events,
                   void *userdata) {
        complete_current(userdata);
        return 0;
}

int ptd_worker_new(sd_event *event, const char *name, ptd_worker **ret) {
        PTD_AUTO(ptd_worker_freep) ptd_worker *worker = calloc(1, sizeof(*worker));
        int r;

        if (!worker)
                return -ENOMEM;

        worker->name = name;
        STAILQ_INIT(&worker->queue);
        sem_init(&worker->wake, 0, 0);
        worker->done_fd = eventfd(0, EFD_CLOEXEC);
        if (worker->done_fd < 0)
                return ptd_errno();

        r = sd_event_add_io(event, &worker->source, worker->done_fd, EPOLLIN, on_done, worker);
        if (r < 0)
                return r;

        r = pthread_create(&worker->thread, NULL, work, worker);
        if (r != 0)
                return -r;
        worker->has_thread = true;

        *ret = PTD_STEAL(worker);
        return 0;
}

void ptd_worker_drain(ptd_worker *worker) {
        while (worker->current)
                complete_current(worker);
}

void ptd_worker_free(ptd_worker *worker) {
        if (!worker)
                return;

        if (worker->has_thread) {
                ptd_worker_drain(worker);
                sem_post(&worker->wake);
                pthread_join(worker->thread, NULL);
        }
        sd_event_source_disable_unref(worker->source);
        ptd_closep(&worker->done_fd);
        sem_destroy(&worker->wake);
        free(worker);
}

void ptd_worker_submit(ptd_worker *worker, ptd_job *job) {
        STAILQ_INSERT_TAIL(&worker->queue, job, link);
        start_next(worker);
}

bool ptd_worker_withdraw(ptd_worker *worker, ptd_job *job) {
        if (job == worker->current)
                return false;

        STAILQ_REMOVE(&worker->queue, job, ptd_job, link);
        return true;
}
