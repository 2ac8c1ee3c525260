#include "daemon/capture/host/guarded-call.h"

#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <time.h>

#include "daemon/capture/host/system.h"
#include "lib/base/units.h"

/* When this many hang, every guarded call is refused. */
#define MAX_HELPERS 64
#define TICK_NS (10 * PTD_NS_PER_MSEC)
#define PATIENCE_NS (2 * PTD_NS_PER_SEC)
#define LONG_PATIENCE_NS (5 * PTD_NS_PER_SEC)
/* A wait is paid off in this many times its length. A thread with the full debt waits only a tick, so that
 * many slow guarded calls cannot add up to a stall either. */
#define DEBT_FACTOR 4
#define MAX_DEBT_NS (30 * PTD_NS_PER_SEC)

typedef struct helper {
        enum {
                UNSTARTED,
                IDLE,
                BUSY,
                DONE,
                ABANDONED,
        } state;
        pid_t tid;
        uint64_t hazard_id;
        ptd_hazard hazard;

        int result;
        sem_t wake, done;
        const ptd_guarded_call *call;
        _Alignas(8) uint8_t data[PTD_GUARDED_CALL_MAX_BYTES];
} helper;

/* These are the process's, since a helper may outlive whatever it worked for. The lock covers the first
 * group of a helper's fields, and the descriptors. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static helper helpers[MAX_HELPERS];
static int *unclosed;
static size_t n_unclosed;

static __thread helper *self;
static __thread uint64_t debt_until_ns;

static bool change_state(helper *h, unsigned from, unsigned to) {
        bool changed;

        pthread_mutex_lock(&lock);
        changed = h->state == from;
        if (changed)
                h->state = to;
        pthread_mutex_unlock(&lock);
        return changed;
}

static void *serve(void *userdata) {
        self = userdata;
        pthread_mutex_lock(&lock);
        self->tid = gettid();
        pthread_mutex_unlock(&lock);

        for (;;) {
                if (sem_wait(&self->wake) < 0)
                        continue;
                self->result = self->call->run(self->data);
                if (change_state(self, BUSY, DONE)) {
                        sem_post(&self->done);
                        continue;
                }
                if (self->call->discard)
                        self->call->discard(self->data);
                change_state(self, ABANDONED, IDLE);
        }
        return NULL;
}

static int start(helper *h) {
        pthread_t thread;

        sem_init(&h->wake, 0, 0);
        sem_init(&h->done, 0, 0);
        if (pthread_create(&thread, NULL, serve, h) != 0)
                return -ENOMEM;
        pthread_detach(thread);
        return 0;
}

static int claim(helper **ret) {
        int r = -ETIMEDOUT;

        pthread_mutex_lock(&lock);
        PTD_FOREACH(h, helpers, MAX_HELPERS) {
                if (h->state != IDLE && h->state != UNSTARTED)
                        continue;
                r = h->state == UNSTARTED ? start(h) : 0;
                if (r >= 0) {
                        h->state = BUSY;
                        h->hazard = 0;
                        *ret = h;
                }
                break;
        }
        pthread_mutex_unlock(&lock);
        return r;
}

static bool is_done_within_a_tick(helper *h) {
        uint64_t until_ns = ptd_now_ns(CLOCK_MONOTONIC) + TICK_NS;
        struct timespec until = { until_ns / PTD_NS_PER_SEC, until_ns % PTD_NS_PER_SEC };

        return sem_clockwait(&h->done, CLOCK_MONOTONIC, &until) == 0;
}

/* A helper that computes, or waits for a CPU on a busy host, does not hang. */
static bool is_asleep(helper *h) {
        char name[16];
        pid_t tid;
        int state;

        pthread_mutex_lock(&lock);
        tid = h->tid;
        pthread_mutex_unlock(&lock);
        state = tid ? ptd_thread_state(getpid(), tid, name) : 'R';
        return state < 0 || state == 'S' || state == 'D';
}

static bool may_wait_longer(const ptd_guarded_call *call, uint64_t waited_ns) {
        uint64_t now_ns = ptd_now_ns(CLOCK_MONOTONIC);

        if (call->patient)
                return waited_ns < LONG_PATIENCE_NS;
        debt_until_ns =
                PTD_MIN(PTD_MAX(debt_until_ns, now_ns) + DEBT_FACTOR * TICK_NS, now_ns + MAX_DEBT_NS);
        return waited_ns < PATIENCE_NS && debt_until_ns < now_ns + MAX_DEBT_NS;
}

int ptd_guarded_call_run(const ptd_guarded_call *call, void *data) {
        uint64_t waited_ns = 0;
        helper *h = NULL;
        int r = claim(&h);

        if (r < 0)
                return r;
        h->call = call;
        memcpy(h->data, data, call->size);
        sem_post(&h->wake);

        while (!is_done_within_a_tick(h)) {
                if (!is_asleep(h))
                        continue;
                waited_ns += TICK_NS;
                if (!may_wait_longer(call, waited_ns) && change_state(h, BUSY, ABANDONED))
                        return -ETIMEDOUT;
        }
        memcpy(data, h->data, call->size);
        r = h->result;
        change_state(h, DONE, IDLE);
        return r;
}

bool ptd_guarded_call_enter(ptd_hazard hazard, uint64_t id) {
        bool open;

        pthread_mutex_lock(&lock);
        open = self->state != ABANDONED;
        PTD_FOREACH(h, helpers, MAX_HELPERS) {
                if (h->state == UNSTARTED)
                        break;
                if (h->state == ABANDONED && h->hazard == hazard && h->hazard_id == id)
                        open = false;
        }
        if (open) {
                self->hazard = hazard;
                self->hazard_id = id;
        }
        pthread_mutex_unlock(&lock);
        return open;
}

int ptd_guarded_call_enter_device(int fd) {
        struct statx cached;

        /* This learns the device without asking its server. */
        if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &cached) < 0)
                return ptd_errno();
        return ptd_guarded_call_enter(PTD_HAZARD_DEVICE, makedev(cached.stx_dev_major, cached.stx_dev_minor))
                       ? 0
                       : -ETIMEDOUT;
}

static int take_unclosed(void) {
        int fd;

        pthread_mutex_lock(&lock);
        fd = n_unclosed > 0 ? unclosed[--n_unclosed] : -1;
        pthread_mutex_unlock(&lock);
        return fd;
}

static int close_all(PTD_UNUSED void *data) {
        if (ptd_guarded_call_enter(PTD_HAZARD_CLOSING, 0))
                for (int fd; (fd = take_unclosed()) >= 0;)
                        close(fd);
        return 0;
}

void ptd_guarded_close(int fd) {
        static const ptd_guarded_call call = { .run = close_all };
        int *slot;

        if (fd < 0)
                return;
        pthread_mutex_lock(&lock);
        slot = PTD_APPEND(unclosed, n_unclosed);
        if (slot)
                *slot = fd;
        pthread_mutex_unlock(&lock);

        if (slot)
                ptd_guarded_call_run(&call, &fd);
        else
                close(fd);
}
