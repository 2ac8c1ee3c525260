#include "daemon/capture/host/fan-out.h"

#include <pthread.h>
#include <semaphore.h>

#include "daemon/capture/host/priority.h"

#define CPUS_PER_THREAD 8
#define MAX_THREADS 64
#define STACK_BYTES (256 * PTD_KIB)

static struct {
        sem_t wake, done;
        size_t n_helpers;

        void (*fn)(size_t index, void *userdata);
        void *userdata;
        size_t count, next;
} crew;

size_t ptd_fan_out_threads(size_t n_cpus) {
        return PTD_MIN((n_cpus + CPUS_PER_THREAD - 1) / CPUS_PER_THREAD, MAX_THREADS);
}

static void take_share(void) {
        for (size_t i; (i = __atomic_fetch_add(&crew.next, 1, __ATOMIC_RELAXED)) < crew.count;)
                crew.fn(i, crew.userdata);
}

static void *help(PTD_UNUSED void *userdata) {
        ptd_priority_raise();
        for (;;) {
                if (sem_wait(&crew.wake) < 0)
                        continue;
                take_share();
                sem_post(&crew.done);
        }
        return NULL;
}

void ptd_fan_out_prepare(size_t n_cpus) {
        pthread_attr_t attr;
        pthread_t thread;

        if (crew.n_helpers == 0) {
                sem_init(&crew.wake, 0, 0);
                sem_init(&crew.done, 0, 0);
        }
        pthread_attr_init(&attr);
        pthread_attr_setstacksize(&attr, STACK_BYTES);
        pthread_attr_setdetachstate(&attr, PTHREAD_CREATE_DETACHED);
        while (crew.n_helpers + 1 < ptd_fan_out_threads(n_cpus) &&
               pthread_create(&thread, &attr, help, NULL) == 0)
                crew.n_helpers++;
        pthread_attr_destroy(&attr);
}

void ptd_fan_out(size_t count, void (*fn)(size_t index, void *userdata), void *userdata) {
        crew.fn = fn;
        crew.userdata = userdata;
        crew.count = count;
        crew.next = 0;

        for (size_t i = 0; i < crew.n_helpers; i++)
                sem_post(&crew.wake);
        take_share();
        for (size_t finished = 0; finished < crew.n_helpers;)
                finished += sem_wait(&crew.done) == 0;
}
