#include "daemon/capture/state/collector.h"

#include <poll.h>
#include <pthread.h>
#include <time.h>

#include "daemon/capture/bpf/stacks.h"
#include "daemon/capture/state/live-thread.h"
#include "daemon/capture/state/pid-namespace.h"
#include "lib/base/units.h"

/* Threads that are not reached within these limits get no state. */
#define TIME_LIMIT_NS (3 * PTD_NS_PER_SEC)
#define MAX_WORDS (32 * PTD_MIB / sizeof(ptd_stack_word))
/* A thread that wants to run may be kept from it, as by its cgroup's quota. */
#define PROBE_LIMIT_NS PTD_NS_PER_SEC
#define MAX_PROBES 128
#define POLL_MSEC 2
/* Each may be left hanging on a process. */
#define MAX_COLLECTORS 64

typedef struct wanted_thread {
        pid_t pid, tid;
} wanted_thread;

typedef struct running_thread {
        wanted_thread id;
        ptd_thread_probe probe;
        uint64_t deadline_ns;
} running_thread;

struct ptd_collector {
        /* The collecting thread's own. */
        ptd_clock clock;
        int threads;
        uint64_t history_end_ns; /* on CLOCK_MONOTONIC */
        wanted_thread *wanted;
        size_t n_wanted;
        running_thread running[MAX_PROBES];
        size_t n_running, n_words;
        uint64_t deadline_ns;

        pthread_mutex_t lock;
        pthread_cond_t finished;
        ptd_raw_states states;
        bool done, abandoned;
};

static unsigned n_collecting;

static void destroy(ptd_collector *collector) {
        ptd_raw_states_clear(&collector->states);
        pthread_mutex_destroy(&collector->lock);
        pthread_cond_destroy(&collector->finished);
        free(collector->wanted);
        free(collector);
}

static bool should_go_on(ptd_collector *collector) {
        return !__atomic_load_n(&collector->abandoned, __ATOMIC_RELAXED) && collector->n_words < MAX_WORDS &&
               ptd_now_ns(CLOCK_MONOTONIC) < collector->deadline_ns;
}

bool ptd_collector_has_moved(const ptd_collector *collector, pid_t tid) {
        return ptd_thread_moved_ns(collector->threads, tid) > collector->history_end_ns;
}

/* -EBUSY while the thread runs and the probe, if any, has not caught it. */
static int read_thread(ptd_collector *collector, wanted_thread id, const ptd_thread_probe *probe) {
        PTD_AUTO(ptd_raw_state_clear) ptd_raw_state state = { .pid = id.pid, .tid = id.tid };
        int r = probe && probe->ring ? ptd_thread_probe_read(probe, &state) : -EBUSY;

        if (r == -EBUSY)
                r = ptd_read_sleeping_thread(&collector->clock, &state);
        if (r < 0)
                return r;

        state.moved = ptd_collector_has_moved(collector, id.tid);
        state.own_tid = ptd_thread_own_id(id.pid, id.tid);
        collector->n_words += state.n_words;
        pthread_mutex_lock(&collector->lock);
        r = ptd_raw_states_take(&collector->states, &state);
        pthread_mutex_unlock(&collector->lock);
        return r;
}

/* A thread may also have gone to sleep before its probe fired. */
static void check_running(ptd_collector *collector, int timeout_msec) {
        struct pollfd fds[MAX_PROBES];
        size_t kept = 0;

        for (size_t i = 0; i < collector->n_running; i++) {
                const ptd_thread_probe *probe = &collector->running[i].probe;

                fds[i] = (struct pollfd){ .fd = probe->ring ? probe->fd : -1, .events = POLLIN };
        }
        poll(fds, collector->n_running, timeout_msec);

        PTD_FOREACH(thread, collector->running, collector->n_running)
                if (read_thread(collector, thread->id, &thread->probe) == -EBUSY &&
                    ptd_now_ns(CLOCK_MONOTONIC) < thread->deadline_ns)
                        collector->running[kept++] = *thread;
                else
                        ptd_thread_probe_close(&thread->probe);
        collector->n_running = kept;
}

static void collect(ptd_collector *collector) {
        for (size_t i = 0; i < collector->n_wanted && should_go_on(collector);) {
                wanted_thread id = collector->wanted[i];

                if (collector->n_running == MAX_PROBES) {
                        check_running(collector, POLL_MSEC);
                        continue;
                }
                if (read_thread(collector, id, NULL) == -EBUSY) {
                        running_thread *thread = &collector->running[collector->n_running++];

                        *thread = (running_thread){ .id = id,
                                                    .deadline_ns =
                                                            ptd_now_ns(CLOCK_MONOTONIC) + PROBE_LIMIT_NS };
                        ptd_thread_probe_open(&thread->probe, &collector->clock, id.tid);
                }
                /* A probe costs its thread some time until it is closed. */
                if (++i % MAX_PROBES == 0)
                        check_running(collector, 0);
        }
        while (collector->n_running > 0 && should_go_on(collector))
                check_running(collector, POLL_MSEC);
        PTD_FOREACH(thread, collector->running, collector->n_running)
                ptd_thread_probe_close(&thread->probe);
}

static void *run(void *userdata) {
        ptd_collector *collector = userdata;
        bool abandoned;

        collect(collector);
        __atomic_sub_fetch(&n_collecting, 1, __ATOMIC_RELAXED);

        pthread_mutex_lock(&collector->lock);
        collector->done = true;
        abandoned = collector->abandoned;
        pthread_cond_signal(&collector->finished);
        pthread_mutex_unlock(&collector->lock);
        if (abandoned)
                destroy(collector);
        return NULL;
}

static int want_process(ptd_collector *collector, const ptd_process *process) {
        PTD_FOREACH(task, process->tasks, process->n_tasks) {
                wanted_thread *thread;

                if (task->exit_ns)
                        continue;
                thread = PTD_APPEND(collector->wanted, collector->n_wanted);
                if (!thread)
                        return -ENOMEM;
                *thread = (wanted_thread){ (pid_t) process->pid, (pid_t) task->tid };
        }
        return 0;
}

/* A snapshot without states is better than none, so a failure only leaves it done. */
static void begin(ptd_collector *collector) {
        pthread_t thread;

        if (collector->n_wanted == 0 || __atomic_load_n(&n_collecting, __ATOMIC_RELAXED) >= MAX_COLLECTORS)
                return;
        collector->done = false;
        __atomic_add_fetch(&n_collecting, 1, __ATOMIC_RELAXED);
        if (pthread_create(&thread, NULL, run, collector) == 0) {
                pthread_detach(thread);
                return;
        }
        __atomic_sub_fetch(&n_collecting, 1, __ATOMIC_RELAXED);
        collector->done = true;
}

int ptd_collector_start(const ptd_bundle *bundle, pid_t first_pid, bool only_first, const ptd_clock *clock,
                        int threads, ptd_collector **ret) {
        PTD_AUTO(ptd_collector_freep) ptd_collector *collector = malloc(sizeof(*collector));

        if (!collector)
                return -ENOMEM;
        *collector = (ptd_collector){
                .clock = *clock,
                .threads = threads,
                .history_end_ns =
                        ptd_now_ns(CLOCK_MONOTONIC) - (ptd_clock_now(clock) - bundle->recording.end_ns),
                .deadline_ns = ptd_now_ns(CLOCK_MONOTONIC) + TIME_LIMIT_NS,
                .lock = PTHREAD_MUTEX_INITIALIZER,
                .finished = PTHREAD_COND_INITIALIZER,
                .done = true,
        };
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (process->pid == first_pid && want_process(collector, process) < 0)
                        return -ENOMEM;
        PTD_FOREACH(process, bundle->processes, only_first ? 0 : bundle->n_processes)
                if (process->pid != first_pid && want_process(collector, process) < 0)
                        return -ENOMEM;

        begin(collector);
        *ret = PTD_STEAL(collector);
        return 0;
}

int ptd_collector_finish(ptd_collector *collector, ptd_raw_states *states) {
        struct timespec deadline = { .tv_sec = (time_t) (collector->deadline_ns / PTD_NS_PER_SEC),
                                     .tv_nsec = (long) (collector->deadline_ns % PTD_NS_PER_SEC) };
        int r = 0;

        pthread_mutex_lock(&collector->lock);
        while (!collector->done && r == 0)
                r = pthread_cond_clockwait(&collector->finished, &collector->lock, CLOCK_MONOTONIC,
                                           &deadline);
        r = ptd_raw_states_take_all(states, &collector->states);
        pthread_mutex_unlock(&collector->lock);
        return r;
}

void ptd_collector_free(ptd_collector *collector) {
        bool done;

        if (!collector)
                return;
        pthread_mutex_lock(&collector->lock);
        __atomic_store_n(&collector->abandoned, true, __ATOMIC_RELAXED);
        done = collector->done;
        pthread_mutex_unlock(&collector->lock);
        if (done)
                destroy(collector);
}
