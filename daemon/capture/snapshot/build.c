/* The slow half of a snapshot: it puts the records in order, and leaves out what the trace does not need. */
#include "daemon/capture/perf/ring.h"
#include "daemon/capture/snapshot/foreign.h"
#include "daemon/capture/snapshot/frozen.h"
#include "daemon/capture/snapshot/patches.h"
#include "daemon/capture/snapshot/perf-maps.h"
#include "daemon/capture/snapshot/stack-records.h"
#include "daemon/capture/snapshot/switches.h"
#include "lib/base/map.h"
#include "lib/base/text.h"

typedef struct builder {
        const ptd_frozen *frozen;
        ptd_bundle *bundle;
        ptd_map known;    /* the pids of the bundle's processes */
        ptd_map ran_pids; /* who appears in the rings */
        ptd_map ran_tids; /* to the time at which they first do */
} builder;

static void builder_clear(builder *b) {
        ptd_map_clear(&b->known);
        ptd_map_clear(&b->ran_pids);
        ptd_map_clear(&b->ran_tids);
}

static bool is_left_out(const builder *b, pid_t tid) {
        const ptd_frozen *frozen = b->frozen;

        return ptd_pids_contain(&frozen->dropped_tids, tid) ||
               (frozen->target == PTD_TARGET_THREADS && tid != -1 &&
                !ptd_pids_contain(&frozen->only_tids, tid));
}

static int add_runner(builder *b, pid_t pid, pid_t tid, uint64_t time_ns) {
        ptd_map_entry *first;

        if (pid <= 0 || tid <= 0)
                return 0;
        if (!ptd_map_find(&b->known, pid)) {
                ptd_process *process;

                if (b->frozen->target == PTD_TARGET_PROCESS || ptd_foreign_at(&b->frozen->foreign, time_ns))
                        return 0;
                /* It passed through the cgroup without a record. */
                process = PTD_APPEND(b->bundle->processes, b->bundle->n_processes);
                if (!process || !ptd_map_ensure(&b->known, pid))
                        return -ENOMEM;
                process->pid = pid;
        }

        first = ptd_map_ensure(&b->ran_pids, pid) ? ptd_map_ensure(&b->ran_tids, tid) : NULL;
        if (!first)
                return -ENOMEM;
        first->number = PTD_MIN(first->number ?: time_ns, time_ns);
        return 0;
}

/* Other processes' switches stay for now, as they tell which packets are not the recording's. */
static int build_switches(builder *b, ptd_cpu *cpu) {
        PTD_AUTO(ptd_switch_list_clear) ptd_switch_list list = { 0 };
        size_t kept = 0;

        if (ptd_switches_from_ring(cpu, &b->frozen->pauses, b->bundle->recording.start_ns,
                                   b->bundle->recording.end_ns, &list) < 0)
                return -ENOMEM;
        PTD_FOREACH(item, list.items, list.count) {
                if (is_left_out(b, item->tid))
                        continue;
                if (add_runner(b, item->pid, item->tid, item->time_ns) < 0)
                        return -ENOMEM;
                list.items[kept++] = *item;
        }
        if (is_left_out(b, cpu->running_tid))
                cpu->running_pid = cpu->running_tid = 0;

        list.count = kept;
        return ptd_switch_list_store(&list, cpu);
}

static int remove_foreign_switches(const builder *b, ptd_cpu *cpu) {
        PTD_AUTO(ptd_switch_list_clear) ptd_switch_list list = { 0 };
        size_t kept = 0;

        if (b->frozen->target != PTD_TARGET_PROCESS && b->frozen->foreign.times.count == 0)
                return 0;
        if (ptd_switches_parse(&cpu->switches, &list.items, &list.count) < 0)
                return -ENOMEM;
        PTD_FOREACH(item, list.items, list.count)
                if (ptd_map_find(&b->known, item->pid))
                        list.items[kept++] = *item;
        list.count = kept;
        if (!ptd_map_find(&b->known, cpu->running_pid))
                cpu->running_pid = cpu->running_tid = 0;
        return ptd_switch_list_store(&list, cpu);
}

/* A thread that was joined before it first ran has missed nothing. */
static void forget_harmless_attachments(const builder *b, ptd_process *process) {
        PTD_FOREACH(task, process->tasks, b->bundle->n_cpus > 0 ? process->n_tasks : 0) {
                const ptd_map_entry *first = ptd_map_find(&b->ran_tids, task->tid);

                if (!first || first->number > task->attached_ns)
                        task->attached_ns = 0;
        }
}

static int build_samples(builder *b, ptd_cpu *cpu) {
        PTD_AUTO(ptd_freep) const struct perf_event_header **records = NULL;
        PTD_AUTO(ptd_freep) uint8_t *data = malloc(PTD_MAX(cpu->samples.size, 1));
        size_t count, size = 0;

        if (!data || ptd_records_index(&cpu->samples, &records, &count) < 0)
                return -ENOMEM;
        PTD_FOREACH(record, records, count) {
                const ptd_perf_sample *sample = ptd_perf_body(*record, sizeof(*sample));
                ptd_wait_record wait;

                if ((*record)->type != PERF_RECORD_SAMPLE || !sample || ptd_wait_read(*record, &wait) ||
                    sample->time_ns > b->bundle->recording.end_ns || is_left_out(b, sample->tid))
                        continue;
                if (add_runner(b, sample->pid, sample->tid, sample->time_ns) < 0)
                        return -ENOMEM;
                if (!ptd_map_find(&b->known, sample->pid))
                        continue;
                memcpy(data + size, *record, (*record)->size);
                size += (*record)->size;
        }
        ptd_blob_clear(&cpu->samples);
        cpu->samples = (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = PTD_STEAL(data), .size = size };
        return 0;
}

static int compare_tasks(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_task *) a)->tid, ((const ptd_task *) b)->tid);
}

static int compare_processes(const void *a, const void *b) {
        return PTD_COMPARE(((const ptd_process *) a)->pid, ((const ptd_process *) b)->pid);
}

/* An idle thread is listed, but not every idle process of the host. */
static bool needs_task(const builder *b, const ptd_task *task) {
        /* A crash handler may have ended it since the event. */
        bool was_alive = !task->exit_ns || task->exit_ns > b->bundle->trigger.time_ns;

        if (b->bundle->n_cpus == 0 || ptd_map_find(&b->ran_tids, task->tid) ||
            task->tid == b->bundle->trigger.tid)
                return true;
        return !is_left_out(b, task->tid) &&
               (task->state.time_ns || (was_alive && b->frozen->target != PTD_TARGET_ALL));
}

static bool has_state(const ptd_process *process) {
        PTD_FOREACH(task, process->tasks, process->n_tasks)
                if (task->state.time_ns != 0)
                        return true;
        return false;
}

/* A process without history needs only its present code, and without a stack not even that. */
static void drop_unneeded_code(const builder *b, ptd_process *process) {
        size_t n_mappings = 0, n_lists = 0;
        bool present = has_state(process);

        if (b->bundle->n_cpus == 0 || ptd_map_find(&b->ran_pids, process->pid) ||
            process->pid == b->bundle->trigger.pid)
                return;
        PTD_FOREACH(mapping, process->mappings, process->n_mappings)
                if (present && (!mapping->until_ns || mapping->until_ns >= b->bundle->trigger.time_ns))
                        process->mappings[n_mappings++] = *mapping;
        PTD_FOREACH(use, process->lists, process->n_lists)
                if (present && (!use->until_ns || use->until_ns >= b->bundle->trigger.time_ns))
                        process->lists[n_lists++] = *use;
        process->n_mappings = n_mappings;
        process->n_lists = n_lists;
}

static void drop_unneeded(builder *b) {
        ptd_bundle *bundle = b->bundle;
        size_t n_processes = 0;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                size_t n_tasks = 0;

                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        if (needs_task(b, task))
                                process->tasks[n_tasks++] = *task;
                        else
                                free(task->name);
                process->n_tasks = n_tasks;
                PTD_SORT(process->tasks, process->n_tasks, compare_tasks);

                if (n_tasks > 0 || ptd_map_find(&b->ran_pids, process->pid))
                        bundle->processes[n_processes++] = *process;
                else
                        ptd_process_clear(process);
        }
        bundle->n_processes = n_processes;
        PTD_SORT(bundle->processes, bundle->n_processes, compare_processes);
}

/* Samples and stacks need only the names of code, which patches do not change. */
static int cover_patches(const builder *b, ptd_process *process) {
        if (b->bundle->type == PTD_BUNDLE_SAMPLE ||
            (b->bundle->n_cpus > 0 && !ptd_map_find(&b->ran_pids, process->pid)))
                return 0;
        return ptd_cover_patches(b->bundle, process, b->frozen->moves_known);
}

static int build(builder *b) {
        ptd_bundle *bundle = b->bundle;

        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                if (!ptd_map_ensure(&b->known, process->pid))
                        return -ENOMEM;
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (ptd_collect_waits(bundle, cpu) < 0 || build_switches(b, cpu) < 0 ||
                    (bundle->type == PTD_BUNDLE_SAMPLE && build_samples(b, cpu) < 0))
                        return -ENOMEM;
        if (ptd_foreign_remove_packets(&b->frozen->foreign, bundle) < 0)
                return -ENOMEM;
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                if (remove_foreign_switches(b, cpu) < 0)
                        return -ENOMEM;
        drop_unneeded(b);

        PTD_FOREACH(process, bundle->processes, bundle->n_processes) {
                forget_harmless_attachments(b, process);
                drop_unneeded_code(b, process);
                if (cover_patches(b, process) < 0)
                        return -ENOMEM;
                ptd_process_sort_mappings(process);
        }
        return ptd_read_perf_maps(bundle) ?: ptd_sanitize_stacks(bundle);
}

static int store_states(ptd_frozen *frozen) {
        PTD_FOREACH(process, frozen->bundle->processes, frozen->bundle->n_processes)
                ptd_process_sort_mappings(process);
        if (ptd_collector_finish(frozen->collector, &frozen->states) < 0 ||
            ptd_raw_states_store(&frozen->states, frozen->bundle) < 0)
                return -ENOMEM;
        ptd_raw_states_clear(&frozen->states);
        return 0;
}

int ptd_frozen_build(ptd_frozen *frozen, ptd_bundle **ret, ptd_error *err) {
        PTD_AUTO(builder_clear) builder b = { .frozen = frozen, .bundle = frozen->bundle };

        if (store_states(frozen) < 0 || build(&b) < 0)
                return ptd_error_oom(err);
        *ret = frozen->bundle;
        return 0;
}
