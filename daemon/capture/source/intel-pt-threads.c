#include "daemon/capture/source/intel-pt-threads.h"

ptd_threads *ptd_threads_new(const struct perf_event_attr *attr, uint64_t buffer_bytes, ptd_budget *budget,
                             const ptd_clock *clock) {
        ptd_threads *threads = malloc(sizeof(*threads));

        if (!threads)
                return NULL;
        *threads = (ptd_threads){
                .attr = *attr, .buffer_bytes = buffer_bytes, .budget = budget, .clock = clock
        };
        TAILQ_INIT(&threads->exited);
        return threads;
}

void ptd_threads_free(ptd_threads *threads) {
        PTD_MAP_FOREACH(ptd_traced_thread, thread, &threads->by_tid) {
                ptd_pt_ring_clear(&thread->ring);
                free(thread);
        }
        ptd_map_clear(&threads->by_tid);
        free(threads->gate.pauses.entries);
        free(threads);
}

void ptd_threads_remove(ptd_threads *threads, pid_t tid) {
        ptd_traced_thread *thread = ptd_map_get(&threads->by_tid, tid);

        if (!thread)
                return;
        if (thread->exit_ns) {
                TAILQ_REMOVE(&threads->exited, thread, exited);
                threads->n_exited--;
        }
        ptd_map_remove(&threads->by_tid, tid);
        ptd_pt_ring_clear(&thread->ring);
        free(thread);
}

static void remove_oldest_exited(ptd_threads *threads) {
        ptd_threads_remove(threads, TAILQ_FIRST(&threads->exited)->tid);
}

static int attach(ptd_threads *threads, ptd_traced_thread *thread, ptd_error *err) {
        int r = ptd_pt_ring_open(&thread->ring, &threads->attr, &(ptd_scope){ .kind = PTD_SCOPE_THREADS },
                                 thread->tid, PTD_ANY_CPU, threads->buffer_bytes,
                                 ptd_clock_now(threads->clock), err);

        if (r < 0)
                return r;
        thread->attached_ns = thread->attached_ns ?: ptd_clock_now(threads->clock);
        if (threads->gate.n_stops == 0)
                ptd_pt_ring_enable(&thread->ring, true);
        return 0;
}

int ptd_threads_add(ptd_threads *threads, pid_t pid, pid_t tid, ptd_error *err) {
        ptd_traced_thread *thread = ptd_map_get(&threads->by_tid, tid);
        ptd_map_entry *entry;

        if (thread && !thread->exit_ns)
                return 0;
        ptd_threads_remove(threads, tid);

        thread = malloc(sizeof(*thread));
        entry = thread ? ptd_map_ensure(&threads->by_tid, tid) : NULL;
        if (!entry) {
                free(thread);
                return ptd_error_oom(err);
        }
        *thread = (ptd_traced_thread){ .pid = pid, .tid = tid, .ring.budget = threads->budget };
        entry->pointer = thread;
        if (threads->gate.stops[PTD_STOP_YIELD])
                return 0;

        while (threads->n_exited > 0 &&
               ptd_budget_available(threads->budget) < PTD_PAGE_BYTES + threads->buffer_bytes)
                remove_oldest_exited(threads);
        return attach(threads, thread, err);
}

void ptd_threads_note_exit(ptd_threads *threads, pid_t tid, uint64_t time_ns) {
        ptd_traced_thread *thread = ptd_map_get(&threads->by_tid, tid);

        if (!thread || thread->exit_ns)
                return;
        ptd_pt_ring_retire(&thread->ring, "the thread exited", time_ns);
        thread->exit_ns = time_ns;
        TAILQ_INSERT_TAIL(&threads->exited, thread, exited);
        if (++threads->n_exited > PTD_MAX_EXITED_TRACES)
                remove_oldest_exited(threads);
}

static void run(ptd_threads *threads, bool enable) {
        PTD_MAP_FOREACH(ptd_traced_thread, thread, &threads->by_tid)
                ptd_pt_ring_enable(&thread->ring, enable);
}

void ptd_threads_stop(ptd_threads *threads, ptd_stop reason) {
        if (!ptd_gate_close(&threads->gate, reason, ptd_clock_now(threads->clock)))
                return;
        run(threads, false);
        threads->gate.stopped_ns = ptd_clock_now(threads->clock);
}

void ptd_threads_restart(ptd_threads *threads, ptd_stop reason) {
        if (!ptd_gate_open(&threads->gate, reason))
                return;
        run(threads, true);
        ptd_gate_note_pause(&threads->gate, 0, ptd_clock_now(threads->clock));
}

static void retire_all(ptd_threads *threads) {
        PTD_MAP_FOREACH(ptd_traced_thread, thread, &threads->by_tid)
                ptd_pt_ring_retire(&thread->ring, ptd_stop_cause(PTD_STOP_YIELD), threads->gate.stopped_ns);
}

void ptd_threads_yield(ptd_threads *threads) {
        ptd_threads_stop(threads, PTD_STOP_YIELD);
        retire_all(threads);
}

int ptd_threads_take_back(ptd_threads *threads, ptd_error *err) {
        if (!threads->gate.stops[PTD_STOP_YIELD])
                return 0;
        /* Any other failure leaves one thread untraced, which the status shows. */
        PTD_MAP_FOREACH(ptd_traced_thread, thread, &threads->by_tid)
                if (!thread->exit_ns && attach(threads, thread, err) == -EBUSY) {
                        retire_all(threads);
                        return -EBUSY;
                }
        ptd_threads_restart(threads, PTD_STOP_YIELD);
        return 0;
}

static int compare_buffers(const void *left, const void *right) {
        const ptd_buffer_status *a = left, *b = right;

        return PTD_COMPARE(a->tid, b->tid) ?: strcmp(b->kind, a->kind);
}

int ptd_threads_report(ptd_threads *threads, ptd_recorder_status *status) {
        uint64_t end_ns = threads->gate.n_stops ? threads->gate.stopped_ns : ptd_clock_now(threads->clock);

        PTD_MAP_FOREACH(ptd_traced_thread, thread, &threads->by_tid) {
                if (!thread->exit_ns && !thread->ring.header && !threads->gate.stops[PTD_STOP_YIELD])
                        status->n_untraced_threads++;
                if (ptd_pt_ring_report(&thread->ring, PTD_ANY_CPU, thread->tid, threads->clock, end_ns,
                                       status) < 0)
                        return -ENOMEM;
        }
        PTD_SORT(status->buffers, status->n_buffers, compare_buffers);
        return 0;
}
