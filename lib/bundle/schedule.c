#include "lib/bundle/schedule.h"

#include "lib/base/bisect.h"

/* LLDB's ring of switch records, whose bundles do not say whether it wrapped. */
#define LLDB_SWITCH_RING_BYTES (32 * PTD_KIB)
/* A thread is created on one CPU and may start on another, whose clock differs a little. */
#define CLOCK_SKEW_NS 10000

int ptd_switch_list_add(ptd_switch_list *list, ptd_switch item) {
        ptd_switch *added = PTD_APPEND(list->items, list->count);

        if (!added)
                return -ENOMEM;
        *added = item;
        return 0;
}

int ptd_switch_list_imply(ptd_switch_list *list, int32_t pid, int32_t tid, bool out, uint64_t time_ns) {
        return ptd_switch_list_add(list, ptd_switch_implied(time_ns, pid, tid, out));
}

int ptd_switch_list_store(const ptd_switch_list *list, ptd_cpu *cpu) {
        ptd_blob_clear(&cpu->switches);
        return ptd_switches_encode(list->items, list->count, &cpu->switches);
}

void ptd_switch_list_clear(ptd_switch_list *list) {
        free(list->items);
        *list = (ptd_switch_list){};
}

typedef struct task_id {
        int32_t pid, tid;
} task_id;

typedef struct lane_builder {
        ptd_schedule *schedule;
        ptd_lane *lane;
        uint64_t since_ns; /* the time of the last record */
        bool running;      /* which was the switch-in of current */
        task_id current;
} lane_builder;

static int add_slice(lane_builder *b, task_id id, uint64_t until_ns, bool uncertain) {
        ptd_time_slice *slice;

        /* The idle task runs no user code. */
        if (id.tid != 0) {
                slice = PTD_APPEND(b->lane->slices, b->lane->n_slices);
                if (!slice)
                        return -ENOMEM;
                *slice = (ptd_time_slice){
                        .from_ns = b->since_ns,
                        .until_ns = until_ns,
                        .thread = ptd_schedule_thread(b->schedule, id.pid, id.tid),
                        .pid = id.pid,
                        .tid = id.tid,
                        .lane = b->lane - b->schedule->lanes,
                        .inferred = !b->running,
                        .uncertain = uncertain || id.tid < 0,
                };
        }
        b->since_ns = until_ns;
        b->running = false;
        return 0;
}

/* The middle of the only pause between two times, or 0. */
static uint64_t only_pause(const lane_builder *b, uint64_t until_ns) {
        ptd_pause_index near = ptd_pause_index_around(&b->schedule->pauses, b->since_ns, until_ns);
        uint64_t middle_ns = 0;

        PTD_FOREACH(item, near.items, near.count) {
                const ptd_pause *pause = item->pause;
                uint64_t from = PTD_MAX(pause->from_ns, b->since_ns),
                         to = PTD_MIN(pause->until_ns, until_ns);

                if (from >= to || (pause->one_cpu && pause->cpu != b->lane->cpu->id))
                        continue;
                if (middle_ns != 0)
                        return 0;
                middle_ns = from + (to - from) / 2;
        }
        return middle_ns;
}

/* Accounts for the time up to when a task is known to have been on the CPU. */
static int run_until(lane_builder *b, task_id last, uint64_t until_ns) {
        uint64_t change_ns;
        bool uncertain;

        if (!b->running || b->current.tid == last.tid || last.tid < 0)
                return add_slice(b, b->running ? b->current : last, until_ns, false);

        /* One came and another went, so records are missing. A pause explains that. */
        change_ns = only_pause(b, until_ns);
        uncertain = change_ns == 0;
        if (uncertain)
                change_ns = b->since_ns + (until_ns - b->since_ns) / 2;
        if (add_slice(b, b->current, change_ns, uncertain) < 0)
                return -ENOMEM;
        return add_slice(b, last, until_ns, uncertain);
}

static int read_switch_out(lane_builder *b, const ptd_switch *record) {
        ptd_lane *lane = b->lane;

        if (run_until(b, (task_id){ record->pid, record->tid }, record->time_ns) < 0)
                return -ENOMEM;
        if (record->tid > 0) {
                lane->slices[lane->n_slices - 1].switched_out = true;
                lane->slices[lane->n_slices - 1].preempted = record->preempted;
        }
        return 0;
}

static int read_switch_in(lane_builder *b, const ptd_switch *record) {
        uint64_t time_ns = record->time_ns;
        int r = 0;

        /* A thread that is moved out of the cgroup leaves no switch-out. */
        if (b->running)
                r = run_until(b,
                              only_pause(b, time_ns) ? (task_id){ record->other_pid, record->other_tid }
                                                     : b->current,
                              time_ns);
        b->since_ns = time_ns;
        b->current = (task_id){ record->pid, record->tid };
        b->running = record->tid >= 0;
        return r;
}

static bool switches_wrapped(const ptd_bundle *bundle, const ptd_cpu *cpu) {
        return cpu->switches_wrapped ||
               (bundle->recording.end_ns == 0 && cpu->switches.size == LLDB_SWITCH_RING_BYTES);
}

static int finish(lane_builder *b) {
        const ptd_cpu *cpu = b->lane->cpu;
        task_id last = { cpu->running_pid, cpu->running_tid };

        if (b->running)
                return run_until(b, last.tid > 0 && only_pause(b, PTD_NEVER) ? last : b->current, PTD_NEVER);
        return last.tid > 0 ? run_until(b, last, PTD_NEVER) : 0;
}

void ptd_lane_add_repeat(ptd_lane *lane, uint64_t from_ns, uint64_t until_ns) {
        if (lane->repeated_until_ns == 0 || from_ns < lane->repeated_from_ns)
                lane->repeated_from_ns = from_ns;
        lane->repeated_until_ns = PTD_MAX(lane->repeated_until_ns, until_ns);
}

static int give_whole_lane(ptd_schedule *schedule, ptd_lane *lane, ptd_scheduled_thread *thread) {
        ptd_time_slice *slice = PTD_APPEND(lane->slices, lane->n_slices);

        if (!slice)
                return -ENOMEM;
        *slice = (ptd_time_slice){
                .until_ns = PTD_NEVER,
                .thread = thread,
                .pid = thread ? (int32_t) thread->process->pid : -1,
                .tid = thread ? (int32_t) thread->task->tid : -1,
                .lane = lane - schedule->lanes,
        };
        lane->exclusive = true;
        return 0;
}

static int read_switches(ptd_schedule *schedule, const ptd_bundle *bundle, ptd_lane *lane) {
        PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
        lane_builder b = { .schedule = schedule, .lane = lane };
        size_t count;

        if (ptd_switches_parse(&lane->cpu->switches, &switches, &count) < 0)
                return -ENOMEM;
        if (count > 0)
                schedule->last_switch_ns = PTD_MAX(schedule->last_switch_ns, switches[count - 1].time_ns);
        if (bundle->kernel)
                return give_whole_lane(schedule, lane,
                                       ptd_schedule_find_tid(schedule, (int64_t) lane->cpu->id));
        if (count == 0)
                return finish(&b);

        /* What came before a jump back gives way. */
        for (size_t i = count - 1; i-- > 0;)
                if (switches[i].time_ns > switches[i + 1].time_ns) {
                        ptd_lane_add_repeat(lane, switches[i + 1].time_ns, switches[i].time_ns);
                        switches[i].time_ns = switches[i + 1].time_ns;
                }

        if (switches_wrapped(bundle, lane->cpu)) {
                lane->known_from_ns = switches[0].time_ns;
                schedule->known_from_ns = PTD_MAX(schedule->known_from_ns, lane->known_from_ns);
                if (add_slice(&b, (task_id){ -1, -1 }, lane->known_from_ns, true) < 0)
                        return -ENOMEM;
        }

        PTD_FOREACH(record, switches, count)
                if ((record->out ? read_switch_out(&b, record) : read_switch_in(&b, record)) < 0)
                        return -ENOMEM;
        return finish(&b);
}

static int add_lanes(ptd_schedule *schedule, const ptd_bundle *bundle) {
        int r = 0;

        schedule->lanes = calloc((bundle->n_cpus ?: schedule->n_threads) + 1, sizeof(*schedule->lanes));
        if (!schedule->lanes)
                return -ENOMEM;

        for (size_t i = 0; r == 0 && i < bundle->n_cpus; i++) {
                const ptd_cpu *cpu = &bundle->cpus[i];
                ptd_lane *lane = &schedule->lanes[schedule->n_lanes++];

                *lane = (ptd_lane){ .cpu = cpu, .stream = &cpu->stream };
                r = read_switches(schedule, bundle, lane);
        }

        for (size_t i = 0; r == 0 && bundle->n_cpus == 0 && i < schedule->n_threads; i++) {
                const ptd_task *task = schedule->threads[i].task;

                if (!ptd_blob_present(&task->stream.packets) && task->attached_ns == 0)
                        continue;
                schedule->lanes[schedule->n_lanes].stream = &task->stream;
                r = give_whole_lane(schedule, &schedule->lanes[schedule->n_lanes++], &schedule->threads[i]);
        }
        return r;
}

static int compare_slices(const void *a, const void *b) {
        const ptd_time_slice *x = *(ptd_time_slice *const *) a, *y = *(ptd_time_slice *const *) b;
        uint64_t x_ns = x->inferred ? x->until_ns : x->from_ns,
                 y_ns = y->inferred ? y->until_ns : y->from_ns;

        return PTD_COMPARE(x_ns, y_ns) ?: PTD_COMPARE(x->lane, y->lane) ?: PTD_COMPARE(x, y);
}

/* Also trims them where they overlap. */
static void order_slices(ptd_scheduled_thread *thread) {
        PTD_SORT(thread->slices, thread->n_slices, compare_slices);

        for (size_t i = 1; i < thread->n_slices; i++) {
                ptd_time_slice *before = thread->slices[i - 1], *slice = thread->slices[i];

                before->until_ns =
                        PTD_MIN(before->until_ns, slice->inferred ? slice->until_ns : slice->from_ns);
                slice->from_ns = PTD_MAX(slice->from_ns, before->until_ns);
                slice->visit = before->visit + (slice->lane != before->lane);
        }
}

/* Ids are used again. After a jump back of the clock, though, an earlier time proves nothing. */
static void date_threads(ptd_schedule *schedule, const ptd_trigger_record *trigger) {
        PTD_FOREACH(lane, schedule->lanes, schedule->n_lanes)
                if (lane->repeated_until_ns != 0)
                        return;
        PTD_FOREACH(thread, schedule->threads, schedule->n_threads) {
                uint64_t start_ns = thread->task->start_ns;

                /* If the event was the earlier thread's, its history must stay. */
                if (trigger->tid != thread->task->tid || trigger->time_ns >= start_ns)
                        thread->since_ns = start_ns - PTD_MIN(start_ns, CLOCK_SKEW_NS);
        }
}

static int hand_out_slices(ptd_schedule *schedule) {
        PTD_FOREACH(lane, schedule->lanes, schedule->n_lanes)
                PTD_FOREACH(slice, lane->slices, lane->n_slices) {
                        ptd_time_slice **entry;

                        if (slice->thread && slice->until_ns < slice->thread->since_ns)
                                slice->thread = NULL;
                        if (!slice->thread)
                                continue;
                        entry = PTD_APPEND(slice->thread->slices, slice->thread->n_slices);
                        if (!entry)
                                return -ENOMEM;
                        *entry = slice;
                }

        PTD_FOREACH(thread, schedule->threads, schedule->n_threads)
                order_slices(thread);
        PTD_FOREACH(lane, schedule->lanes, schedule->n_lanes)
                ptd_lane_link_owners(lane);
        return 0;
}

void ptd_lane_link_owners(ptd_lane *lane) {
        for (size_t i = lane->n_slices; i-- > 0;) {
                ptd_time_slice *slice = &lane->slices[i];
                bool goes_on = i + 1 < lane->n_slices && slice[1].thread == slice->thread &&
                               slice[1].visit == slice->visit && !slice[1].uncertain && !slice->uncertain;

                slice->next_owner = goes_on ? slice[1].next_owner : i + 1;
        }
}

static uint64_t exit_ns_of(const ptd_scheduled_thread *thread) {
        return thread->task->exit_ns ?: PTD_NEVER;
}

/* Of two threads that had one tid, whether a user who gives that tid more likely means the first. */
static bool goes_before(const ptd_scheduled_thread *a, const ptd_scheduled_thread *b,
                        const ptd_trigger_record *trigger) {
        if (trigger->tid == a->task->tid &&
            (trigger->pid == a->process->pid) != (trigger->pid == b->process->pid))
                return trigger->pid == a->process->pid;
        return exit_ns_of(a) > exit_ns_of(b);
}

static int list_threads(ptd_schedule *schedule, const ptd_bundle *bundle) {
        size_t count = 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                count += process->n_tasks;
        schedule->threads = calloc(count + 1, sizeof(*schedule->threads));
        if (!schedule->threads)
                return -ENOMEM;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks) {
                        ptd_scheduled_thread *thread = &schedule->threads[schedule->n_threads++];
                        ptd_map_entry *by_id = ptd_map_ensure(&schedule->thread_by_id,
                                                              ptd_thread_key(process->pid, task->tid));
                        ptd_map_entry *by_tid = ptd_map_ensure(&schedule->thread_by_tid, task->tid);

                        if (!by_id || !by_tid)
                                return -ENOMEM;
                        *thread = (ptd_scheduled_thread){ .process = process, .task = task };
                        by_id->pointer = thread;
                        if (!by_tid->pointer || goes_before(thread, by_tid->pointer, &bundle->trigger))
                                by_tid->pointer = thread;
                }
        return 0;
}

int ptd_schedule_init(ptd_schedule *schedule, const ptd_bundle *bundle) {
        *schedule = (ptd_schedule){};
        if (list_threads(schedule, bundle) < 0 || ptd_pause_index_init(&schedule->pauses, bundle) < 0 ||
            add_lanes(schedule, bundle) < 0)
                return -ENOMEM;
        date_threads(schedule, &bundle->trigger);
        return hand_out_slices(schedule);
}

void ptd_schedule_clear(ptd_schedule *schedule) {
        PTD_FOREACH(lane, schedule->lanes, schedule->n_lanes)
                free(lane->slices);
        PTD_FOREACH(thread, schedule->threads, schedule->n_threads)
                free(thread->slices);
        free(schedule->lanes);
        free(schedule->threads);
        ptd_map_clear(&schedule->thread_by_id);
        ptd_map_clear(&schedule->thread_by_tid);
        ptd_pause_index_clear(&schedule->pauses);
        *schedule = (ptd_schedule){};
}

ptd_scheduled_thread *ptd_schedule_thread(const ptd_schedule *schedule, int32_t pid, int32_t tid) {
        return ptd_map_get(&schedule->thread_by_id, ptd_thread_key(pid, tid));
}

ptd_scheduled_thread *ptd_schedule_find_tid(const ptd_schedule *schedule, int64_t tid) {
        return ptd_map_get(&schedule->thread_by_tid, tid);
}

bool ptd_scheduled_thread_absent_after(const ptd_scheduled_thread *thread, size_t slice,
                                       uint64_t *ret_until_ns) {
        const ptd_time_slice *next = slice + 1 < thread->n_slices ? thread->slices[slice + 1] : NULL;

        /* Between two switches out, the record of the thread's return was overwritten. */
        if (!thread->slices[slice]->switched_out || (next && next->inferred))
                return false;
        *ret_until_ns = next ? next->from_ns : PTD_NEVER;
        return true;
}

uint32_t ptd_lane_first_ending_after(const ptd_lane *lane, uint64_t time_ns) {
        return PTD_BISECT(i, 0, lane->n_slices,
                          lane->slices[i].until_ns <= time_ns && lane->slices[i].until_ns != PTD_NEVER);
}
