#include "lib/analysis/history/off-cpu.h"

#include "lib/base/bisect.h"
#include "lib/bundle/schedule.h"

#define THREAD_KEY(record) ptd_thread_key((record)->pid, (record)->tid)
/* A woken thread always takes a moment to get a CPU. From this long on, that is an interval of its own. */
#define MIN_RUNNABLE_NS (100 * PTD_NS_PER_USEC)

static int compare_intervals(const void *left, const void *right) {
        const ptd_off_cpu *a = left, *b = right;

        return PTD_COMPARE(THREAD_KEY(a), THREAD_KEY(b)) ?: PTD_COMPARE(a->from_ns, b->from_ns);
}

static int compare_records(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_wait_record *) a)->time_ns, ((const ptd_wait_record *) b)->time_ns);
}

static uint64_t event_ns(const ptd_bundle *bundle) {
        return bundle->trigger.time_ns ?: bundle->recording.end_ns;
}

uint64_t ptd_off_cpu_end_ns(const ptd_off_cpu *interval, const ptd_bundle *bundle) {
        if (interval->until_ns != 0)
                return interval->until_ns;
        return interval->from_ns < event_ns(bundle) ? event_ns(bundle)
                                                    : PTD_MAX(bundle->recording.end_ns, interval->from_ns);
}

size_t ptd_off_cpu_index_find(const ptd_off_cpu_index *index, int32_t pid, int32_t tid,
                              const ptd_off_cpu **ret) {
        uint64_t key = ptd_thread_key(pid, tid);
        size_t first = PTD_BISECT(i, 0, index->count, THREAD_KEY(&index->intervals[i]) < key);
        size_t end = PTD_BISECT(i, first, index->count, THREAD_KEY(&index->intervals[i]) == key);

        *ret = first < end ? &index->intervals[first] : NULL;
        return end - first;
}

/* The thread's first interval that ends after a time, or NULL. */
static ptd_off_cpu *ending_after(const ptd_off_cpu_index *index, int32_t pid, int32_t tid,
                                 uint64_t time_ns) {
        const ptd_off_cpu *own;
        size_t count = ptd_off_cpu_index_find(index, pid, tid, &own);
        size_t at =
                own ? PTD_BISECT(i, 0, count, own[i].until_ns != 0 && own[i].until_ns <= time_ns) : count;

        return at < count ? (ptd_off_cpu *) &own[at] : NULL;
}

const ptd_off_cpu *ptd_off_cpu_index_at(const ptd_off_cpu_index *index, int32_t pid, int32_t tid,
                                        uint64_t time_ns) {
        const ptd_off_cpu *found = ending_after(index, pid, tid, time_ns);

        return found && found->from_ns <= time_ns ? found : NULL;
}

const ptd_pause *ptd_off_cpu_index_pause_at(const ptd_off_cpu_index *index, uint64_t time_ns) {
        ptd_pause_index near = ptd_pause_index_around(&index->pauses, time_ns, time_ns);

        PTD_FOREACH(item, near.items, near.count)
                if (item->pause->switches_stopped && !item->pause->one_cpu &&
                    item->pause->from_ns < time_ns && time_ns < item->pause->until_ns)
                        return item->pause;
        return NULL;
}

static int add(ptd_off_cpu_index *index, ptd_off_cpu interval) {
        ptd_off_cpu *added = PTD_APPEND(index->intervals, index->count);

        if (!added)
                return -ENOMEM;
        *added = interval;
        return 0;
}

/* Moves what was found on the side into the index. */
static int merge(ptd_off_cpu_index *index, ptd_off_cpu_index *more) {
        PTD_FOREACH(interval, more->intervals, more->count)
                if (add(index, *interval) < 0)
                        return -ENOMEM;
        if (PTD_EXCHANGE(more->count, 0) > 0)
                PTD_SORT(index->intervals, index->count, compare_intervals);
        return 0;
}

static int add_switches(ptd_off_cpu_index *index, const ptd_scheduled_thread *thread) {
        for (size_t i = 0; i < thread->n_slices; i++) {
                uint64_t until_ns;

                if (ptd_scheduled_thread_absent_after(thread, i, &until_ns) &&
                    add(index,
                        (ptd_off_cpu){ thread->process->pid, thread->task->tid, thread->slices[i]->until_ns,
                                       until_ns == PTD_NEVER ? 0 : until_ns,
                                       .preempted = thread->slices[i]->preempted }) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int read_records(ptd_off_cpu_index *index, const ptd_bundle *bundle) {
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_wait_record record;

                for (size_t offset = 0; ptd_waits_next(&cpu->waits, &offset, &record);) {
                        ptd_wait_record *added;

                        if (record.body->blocked_ns >= record.time_ns)
                                continue;
                        added = PTD_APPEND(index->records, index->n_records);
                        if (!added)
                                return -ENOMEM;
                        *added = record;
                }
        }
        PTD_SORT(index->records, index->n_records, compare_records);
        return 0;
}

/* When a thread was next on a CPU, 0 for never, or the time itself if that is not known. */
static uint64_t next_run_ns(const ptd_schedule *schedule, const ptd_scheduled_thread *thread,
                            uint64_t time_ns) {
        size_t next = PTD_BISECT(i, 0, thread->n_slices, thread->slices[i]->until_ns <= time_ns);

        if (time_ns < schedule->known_from_ns)
                return time_ns;
        return next < thread->n_slices ? PTD_MAX(thread->slices[next]->from_ns, time_ns) : 0;
}

/* A record outlasts the switches of its wait, and then stands in for them. New intervals go to more. */
static int add_wake_up(ptd_off_cpu_index *index, const ptd_schedule *schedule, const ptd_wait_record *record,
                       ptd_off_cpu_index *more) {
        const ptd_wait_body *body = record->body;
        const ptd_scheduled_thread *thread = ptd_schedule_thread(schedule, body->pid, body->tid);
        uint64_t from_ns = record->time_ns - body->blocked_ns;
        ptd_off_cpu *known = ending_after(index, body->pid, body->tid, from_ns + body->blocked_ns / 2),
                    found, runnable;

        if (!thread || record->time_ns < thread->since_ns)
                return 0;
        if (!known || known->from_ns > record->time_ns) {
                found = (ptd_off_cpu){ body->pid, body->tid, from_ns,
                                       .until_ns = next_run_ns(schedule, thread, record->time_ns) };
                if (known && (found.until_ns == 0 || found.until_ns > known->from_ns))
                        found.until_ns = record->time_ns;
                known = &found;
        }
        known->record = record;
        known->preempted = false;

        runnable = (ptd_off_cpu){ body->pid,         body->tid,
                                  record->time_ns,   known->until_ns,
                                  .preempted = true, .throttled = body->flags & PTD_WAIT_THROTTLED };
        if (runnable.from_ns > known->from_ns &&
            (runnable.until_ns == 0 || runnable.until_ns >= runnable.from_ns + MIN_RUNNABLE_NS)) {
                known->until_ns = runnable.from_ns;
                if (add(more, runnable) < 0)
                        return -ENOMEM;
        }
        return known == &found ? add(more, found) : 0;
}

/* Its record comes just before the thread's switch. */
static void add_throttling(ptd_off_cpu_index *index, const ptd_wait_record *record) {
        ptd_off_cpu *known = ending_after(index, record->body->pid, record->body->tid, record->time_ns);

        if (known && known->preempted && known->from_ns < record->time_ns + PTD_NS_PER_MSEC) {
                known->throttled = true;
                known->record = record;
        }
}

static int compare_starts(const void *a, const void *b) {
        const ptd_off_cpu *one = a, *other = b;

        return PTD_COMPARE(one->pid, other->pid) ?: PTD_COMPARE(one->from_ns, other->from_ns);
}

/* A thread that is already waiting for a CPU when its cgroup is throttled gets no record. It counts as
 * throttled if another thread of its process was for most of the time. */
static int spread_throttling(ptd_off_cpu_index *index, const ptd_bundle *bundle) {
        PTD_AUTO(ptd_off_cpu_index_clear) ptd_off_cpu_index throttled = { 0 };

        PTD_FOREACH(interval, index->intervals, index->count)
                if (interval->throttled && add(&throttled, *interval) < 0)
                        return -ENOMEM;
        PTD_SORT(throttled.intervals, throttled.count, compare_starts);

        PTD_FOREACH(interval, index->intervals, throttled.count > 0 ? index->count : 0) {
                uint64_t end_ns = ptd_off_cpu_end_ns(interval, bundle);
                ptd_off_cpu middle = { .pid = interval->pid,
                                       .from_ns = interval->from_ns + (end_ns - interval->from_ns) / 2 };
                size_t after = PTD_BISECT(i, 0, throttled.count,
                                          compare_starts(&throttled.intervals[i], &middle) <= 0);
                const ptd_off_cpu *other = after > 0 ? &throttled.intervals[after - 1] : NULL;

                if (interval->preempted && other && other->pid == interval->pid &&
                    PTD_MIN(ptd_off_cpu_end_ns(other, bundle), end_ns) >
                            PTD_MAX(other->from_ns, interval->from_ns) + (end_ns - interval->from_ns) / 2)
                        interval->throttled = true;
        }
        return 0;
}

static uint64_t complete_from_ns(const ptd_schedule *schedule, const ptd_bundle *bundle) {
        uint64_t from_ns = PTD_MAX(bundle->recording.start_ns, schedule->known_from_ns);

        PTD_FOREACH(pause, bundle->pauses, bundle->n_pauses)
                if (pause->switches_stopped && pause->until_ns < event_ns(bundle))
                        from_ns = PTD_MAX(from_ns, pause->until_ns);
        return bundle->n_cpus > 0 ? from_ns : PTD_NEVER;
}

/* A thread that its state shows blocked, and that has not run since the switch records begin, has waited all
 * along. */
static int add_idle(const ptd_off_cpu_index *index, const ptd_schedule *schedule, const ptd_bundle *bundle,
                    ptd_off_cpu_index *more) {
        uint64_t from_ns = index->complete_from_ns;

        PTD_FOREACH(thread, schedule->threads, from_ns < event_ns(bundle) ? schedule->n_threads : 0) {
                ptd_off_cpu idle = { thread->process->pid, thread->task->tid, from_ns,
                                     next_run_ns(schedule, thread, from_ns), .began_earlier = true };
                const ptd_off_cpu *known = ending_after(index, idle.pid, idle.tid, from_ns);

                if (thread->task->state.blocked && thread->task->start_ns <= from_ns &&
                    (idle.until_ns == 0 || idle.until_ns > event_ns(bundle)) &&
                    (!known || (idle.until_ns != 0 && known->from_ns >= idle.until_ns)) &&
                    add(more, idle) < 0)
                        return -ENOMEM;
        }
        return 0;
}

/* The decoder's own schedule will not do: it moves the edges of time slices to fit the packets. */
int ptd_off_cpu_index_init(ptd_off_cpu_index *index, const ptd_bundle *bundle) {
        PTD_AUTO(ptd_schedule_clear) ptd_schedule schedule = { 0 };
        PTD_AUTO(ptd_off_cpu_index_clear) ptd_off_cpu_index more = { 0 };

        if (ptd_schedule_init(&schedule, bundle) < 0 || read_records(index, bundle) < 0)
                return -ENOMEM;
        index->complete_from_ns = complete_from_ns(&schedule, bundle);
        PTD_FOREACH(thread, schedule.threads, schedule.n_threads)
                if (add_switches(index, thread) < 0)
                        return -ENOMEM;
        PTD_SORT(index->intervals, index->count, compare_intervals);

        PTD_FOREACH(record, index->records, index->n_records)
                if (record->body->blocked_ns == 0)
                        add_throttling(index, record);
                else if (add_wake_up(index, &schedule, record, &more) < 0)
                        return -ENOMEM;
        if (merge(index, &more) < 0 || add_idle(index, &schedule, bundle, &more) < 0 ||
            merge(index, &more) < 0)
                return -ENOMEM;
        index->pauses = PTD_EXCHANGE(schedule.pauses, (ptd_pause_index){ 0 });
        return spread_throttling(index, bundle);
}

void ptd_off_cpu_index_clear(ptd_off_cpu_index *index) {
        free(index->intervals);
        free(index->records);
        ptd_pause_index_clear(&index->pauses);
        *index = (ptd_off_cpu_index){ 0 };
}
