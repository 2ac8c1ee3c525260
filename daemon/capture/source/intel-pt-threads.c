#include "daemon/capture/source/intel-pt-threads.h"

#include "daemon/capture/source/pt-ring.h"
#include "daemon/capture/source/pt-unit.h"
#include "lib/base/text.h"

#define MAX_EXITED_TRACES 4096

typedef struct traced_thread {
        pid_t pid, tid;
        uint64_t attached_ns; /* 0 while it has had no ring */
        uint64_t exit_ns;
        ptd_pt_ring ring;
        ptd_stream copy; /* during a snapshot */
        TAILQ_ENTRY(traced_thread) exited;
} traced_thread;

typedef struct traced_threads {
        struct perf_event_attr attr;
        uint64_t buffer_bytes;
        ptd_map by_tid;
        /* They keep their trace until a new thread needs the memory. */
        TAILQ_HEAD(, traced_thread) exited;
        size_t n_exited;
        ptd_stop_count stops;
} traced_threads;

static traced_threads *threads_of(const ptd_source *source) {
        return source->state;
}

static bool has_thread(const ptd_source *source, pid_t tid) {
        return ptd_map_find(&threads_of(source)->by_tid, tid);
}

static void drop_thread(ptd_source *source, pid_t tid) {
        traced_threads *threads = source->state;
        traced_thread *thread = ptd_map_get(&threads->by_tid, tid);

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

static void drop_oldest_exited(ptd_source *source) {
        drop_thread(source, TAILQ_FIRST(&threads_of(source)->exited)->tid);
}

static int attach(ptd_source *source, traced_thread *thread, ptd_error *err) {
        const traced_threads *threads = source->state;
        int r = ptd_pt_ring_open(&thread->ring, &threads->attr, &(ptd_scope){ .kind = PTD_SCOPE_THREADS },
                                 thread->tid, PTD_ANY_CPU, threads->buffer_bytes,
                                 ptd_clock_now(source->clock), err);

        if (r < 0)
                return r;
        thread->attached_ns = thread->attached_ns ?: ptd_clock_now(source->clock);
        if (threads->stops.total == 0)
                ptd_pt_ring_enable(&thread->ring, true);
        return 0;
}

/* A thread that cannot have a ring is listed all the same. */
static int add_thread(ptd_source *source, const ptd_known_thread *known, ptd_error *err) {
        traced_threads *threads = source->state;
        traced_thread *thread = ptd_map_get(&threads->by_tid, known->tid);
        ptd_map_entry *entry;

        if (thread && !thread->exit_ns)
                return 0;
        drop_thread(source, known->tid);

        thread = malloc(sizeof(*thread));
        entry = thread ? ptd_map_ensure(&threads->by_tid, known->tid) : NULL;
        if (!entry) {
                free(thread);
                return ptd_error_oom(err);
        }
        *thread = (traced_thread){ .pid = known->process->pid,
                                   .tid = known->tid,
                                   .ring.budget = source->budget };
        entry->pointer = thread;
        if (threads->stops.by_reason[PTD_STOP_YIELD])
                return 0;

        while (threads->n_exited > 0 &&
               ptd_budget_available(source->budget) < PTD_PAGE_BYTES + threads->buffer_bytes)
                drop_oldest_exited(source);
        return attach(source, thread, err);
}

static void end_thread(ptd_source *source, const ptd_known_thread *known) {
        traced_threads *threads = source->state;
        traced_thread *thread = ptd_map_get(&threads->by_tid, known->tid);

        if (!thread || thread->exit_ns)
                return;
        ptd_pt_ring_retire(&thread->ring, "the thread exited", known->exit_ns);
        thread->exit_ns = known->exit_ns;
        TAILQ_INSERT_TAIL(&threads->exited, thread, exited);
        if (++threads->n_exited > MAX_EXITED_TRACES)
                drop_oldest_exited(source);
}

static int follow_thread(ptd_source *source, ptd_known_thread *thread, ptd_error *err) {
        const ptd_known_thread *other;

        if (thread->exit_ns) {
                end_thread(source, thread);
                return 0;
        }
        if (ptd_source_target(source)->kind != PTD_TARGET_PROCESS)
                return 0;

        /* A thread that calls exec takes over the main one's id, without an exit record, and keeps its PT
         * event. */
        if (thread->tid == thread->process->pid)
                TAILQ_FOREACH(other, &thread->process->threads, siblings)
                        if (other->exit_ns)
                                end_thread(source, other);
        return add_thread(source, thread, err);
}

static int configure(ptd_source *source, const ptd_recorder_options *options, ptd_ring_plan *plan,
                     ptd_error *err) {
        PTD_AUTO(ptd_pids_clear) ptd_pids tids = { 0 };
        int r = ptd_pt_configure(source, options, err);

        if (r < 0)
                return r;
        r = options->target == PTD_TARGET_PROCESS ? ptd_list_threads(options->pid, &tids) : 0;
        if (r < 0)
                return ptd_error_set(err, r, "Cannot list the threads of process %d: %m", options->pid);
        plan->n_threads = PTD_MAX(tids.count + ptd_source_target(source)->tids.count, 1);
        plan->max_default_bytes = 4 * PTD_MIB;
        return 0;
}

static int refuse_taken_thread(const ptd_source *source, pid_t tid, ptd_error *err) {
        const ptd_source *other;

        LIST_FOREACH(other, &source->unit->users, pt_users)
                if (other != source && other->driver == source->driver && has_thread(other, tid))
                        return ptd_error_set(
                                err, -EBUSY,
                                "Recording \"%s\" already traces thread %d; take snapshots of that, or stop it",
                                other->name, tid);
        return -EBUSY;
}

static int start(ptd_source *source, uint64_t buffer_bytes, ptd_error *err) {
        traced_threads *threads = source->state = calloc(1, sizeof(*threads));
        const ptd_target *target = ptd_source_target(source);
        const ptd_pmu *pmu = &source->unit->pmu;

        if (!threads)
                return ptd_error_oom(err);
        if (!source->psb_period_given)
                source->pt.psb_period = ptd_pmu_psb_period_for(pmu, buffer_bytes);
        /* One call of a JIT's code would lose every compressed return until the next PSB. */
        source->pt.no_return_compression |= source->tracker->table.jit_ns != 0;
        threads->attr = ptd_event_attr(source->clock, pmu->type, ptd_pmu_config(pmu, &source->pt));
        threads->buffer_bytes = buffer_bytes;
        TAILQ_INIT(&threads->exited);
        source->stops = &threads->stops;
        LIST_INSERT_HEAD(&source->unit->users, source, pt_users);

        PTD_MAP_FOREACH(ptd_known_thread, thread, &source->tracker->table.by_tid) {
                int r;

                if (thread->exit_ns ||
                    (target->kind == PTD_TARGET_THREADS && !ptd_pids_contain(&target->tids, thread->tid)))
                        continue;
                r = add_thread(source, thread, err);
                if (r == -EBUSY)
                        return refuse_taken_thread(source, thread->tid, err);
                if (r < 0 && r != -ESRCH)
                        return r;
        }
        if (threads->by_tid.count == 0)
                return ptd_error_set(err, -ESRCH,
                                     "The target has exited; ps -eL lists the threads that run");
        return 0;
}

static void close_source(ptd_source *source) {
        traced_threads *threads = source->state;

        if (!threads)
                return;
        LIST_REMOVE(source, pt_users);
        PTD_MAP_FOREACH(traced_thread, thread, &threads->by_tid) {
                ptd_pt_ring_clear(&thread->ring);
                free(thread);
        }
        ptd_map_clear(&threads->by_tid);
        free(threads->stops.pauses.entries);
        free(threads);
}

static void run(traced_threads *threads, bool enable) {
        PTD_MAP_FOREACH(traced_thread, thread, &threads->by_tid)
                ptd_pt_ring_enable(&thread->ring, enable);
}

static void stop(ptd_source *source, ptd_stop reason) {
        traced_threads *threads = source->state;

        if (!ptd_stop_count_add(&threads->stops, reason, ptd_clock_now(source->clock)))
                return;
        run(threads, false);
        threads->stops.stopped_ns = ptd_clock_now(source->clock);
}

static void restart(ptd_source *source, ptd_stop reason) {
        traced_threads *threads = source->state;

        if (!ptd_stop_count_remove(&threads->stops, reason))
                return;
        run(threads, true);
        ptd_stop_count_log_pause(&threads->stops, 0, ptd_clock_now(source->clock));
}

static void stop_ring(ptd_source *source, PTD_UNUSED int cpu, pid_t tid) {
        traced_thread *thread = ptd_map_get(&threads_of(source)->by_tid, tid);

        if (thread)
                ptd_pt_ring_enable(&thread->ring, false);
}

static void retire_all(traced_threads *threads) {
        PTD_MAP_FOREACH(traced_thread, thread, &threads->by_tid)
                ptd_pt_ring_retire(&thread->ring, ptd_stop_cause(PTD_STOP_YIELD), threads->stops.stopped_ns);
}

static void yield(ptd_source *source) {
        stop(source, PTD_STOP_YIELD);
        retire_all(source->state);
}

static int take_back(ptd_source *source, ptd_error *err) {
        traced_threads *threads = source->state;

        if (!threads->stops.by_reason[PTD_STOP_YIELD])
                return 0;
        /* Any other failure leaves one thread untraced, which the status shows. */
        PTD_MAP_FOREACH(traced_thread, thread, &threads->by_tid)
                if (!thread->exit_ns && attach(source, thread, err) == -EBUSY) {
                        retire_all(threads);
                        return -EBUSY;
                }
        restart(source, PTD_STOP_YIELD);
        return 0;
}

static ptd_process *ensure_process(ptd_bundle *bundle, pid_t pid) {
        ptd_process *added;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (process->pid == pid)
                        return process;
        added = PTD_APPEND(bundle->processes, bundle->n_processes);
        if (added)
                added->pid = pid;
        return added;
}

/* In a per-thread bundle the tasks are those that have, or should have had, a ring. */
static int add_task(const ptd_source *source, traced_thread *thread, ptd_bundle *bundle) {
        const ptd_known_thread *known = ptd_map_get(&source->tracker->table.by_tid, thread->tid);
        ptd_process *process = ensure_process(bundle, thread->pid);
        ptd_task *task = process ? PTD_APPEND(process->tasks, process->n_tasks) : NULL;

        if (!task)
                return -ENOMEM;
        task->tid = thread->tid;
        task->exit_ns = thread->exit_ns;
        task->attached_ns = thread->attached_ns ?: thread->exit_ns ?: bundle->recording.end_ns;
        task->stream = PTD_EXCHANGE(thread->copy, (ptd_stream){ 0 });
        return ptd_set_string(&task->name, known ? known->name : NULL);
}

static int copy(ptd_source *source, ptd_bundle *bundle) {
        const ptd_map *threads = &threads_of(source)->by_tid;
        int r = 0;

        ptd_source_begin_copy(source, bundle);
        /* For the threads that have just started. */
        ptd_tracker_drain(source->tracker);
        PTD_MAP_FOREACH(traced_thread, thread, threads)
                r = r ?: ptd_pt_ring_copy(&thread->ring, &thread->copy);
        ptd_source_end_copy(source);

        PTD_MAP_FOREACH(traced_thread, thread, threads) {
                r = r ?: add_task(source, thread, bundle);
                ptd_stream_clear(&thread->copy);
        }
        return r;
}

static int compare_buffers(const void *left, const void *right) {
        const ptd_buffer_status *a = left, *b = right;

        return PTD_COMPARE(a->tid, b->tid) ?: strcmp(b->kind, a->kind);
}

static int report(ptd_source *source, ptd_recorder_status *status) {
        const traced_threads *threads = source->state;
        uint64_t end_ns = ptd_stop_count_end_ns(&threads->stops, source->clock);

        status->buffer_bytes = threads->buffer_bytes;
        PTD_MAP_FOREACH(traced_thread, thread, &threads->by_tid) {
                if (!thread->exit_ns && !thread->ring.header && !threads->stops.by_reason[PTD_STOP_YIELD])
                        status->n_untraced_threads++;
                if (ptd_pt_ring_report(&thread->ring, PTD_ANY_CPU, thread->tid, source->clock, end_ns,
                                       status) < 0)
                        return -ENOMEM;
        }
        PTD_SORT(status->buffers, status->n_buffers, compare_buffers);
        return 0;
}

const ptd_source_driver ptd_intel_pt_threads_driver = {
        .kind = PTD_SOURCE_INTEL_PT,
        .configure = configure,
        .start = start,
        .close = close_source,
        .stop = stop,
        .restart = restart,
        .copy = copy,
        .report = report,
        .describe = ptd_pt_describe,
        .stop_ring = stop_ring,
        .follow_thread = follow_thread,
        .has_thread = has_thread,
        .drop_thread = drop_thread,
        .yield = yield,
        .take_back = take_back,
};
