/* A PT ring for each thread. The target is never stopped, so a new thread is joined a moment after it
 * starts, and the bundle says when. */
#pragma once

#include <sys/queue.h>

#include "daemon/capture/source/pt-ring.h"
#include "daemon/capture/source/stop-count.h"
#include "lib/base/map.h"

#define PTD_MAX_EXITED_TRACES 4096

typedef struct ptd_traced_thread {
        pid_t pid, tid;
        uint64_t attached_ns; /* 0 while it has had no ring */
        uint64_t exit_ns;
        ptd_pt_ring ring;
        TAILQ_ENTRY(ptd_traced_thread) exited;
} ptd_traced_thread;

typedef struct ptd_threads {
        struct perf_event_attr attr;
        uint64_t buffer_bytes;
        ptd_budget *budget;
        const ptd_clock *clock;

        ptd_map by_tid;
        /* They keep their trace until a new thread needs the memory. */
        TAILQ_HEAD(, ptd_traced_thread) exited;
        size_t n_exited;
        ptd_gate gate;
} ptd_threads;

/* NULL if memory is short. */
ptd_threads *ptd_threads_new(const struct perf_event_attr *attr, uint64_t buffer_bytes, ptd_budget *budget,
                             const ptd_clock *clock);
void ptd_threads_free(ptd_threads *threads);

/* A thread that cannot have a ring is listed all the same. */
int ptd_threads_add(ptd_threads *threads, pid_t pid, pid_t tid, ptd_error *err);
void ptd_threads_note_exit(ptd_threads *threads, pid_t tid, uint64_t time_ns);
/* With its trace. */
void ptd_threads_remove(ptd_threads *threads, pid_t tid);

void ptd_threads_stop(ptd_threads *threads, ptd_stop reason);
void ptd_threads_restart(ptd_threads *threads, ptd_stop reason);
void ptd_threads_yield(ptd_threads *threads);
int ptd_threads_take_back(ptd_threads *threads, ptd_error *err);

int ptd_threads_report(ptd_threads *threads, ptd_recorder_status *status);
