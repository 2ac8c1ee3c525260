/* Works out who ran on each traced CPU. */
#include "lib/bundle/schedule.h"
#include "lib/convert/import/importer.h"

typedef struct history {
        ptd_switch_list switches;
        uint64_t last_record_ns;
        bool started;  /* tracing has begun here, or the record of that may be lost */
        bool occupied; /* one of the recorded processes has been here */
} history;

static bool read_switch(const ptd_perf_record *record, ptd_switch *ret) {
        const ptd_perf_sample_id id = { record->pid, record->tid, record->time_ns };
        ptd_bytes body = record->body;
        ptd_perf_ids other;

        if (record->type == PERF_RECORD_SWITCH)
                *ret = ptd_switch_from_perf(record->misc, id, NULL);
        else if (record->type == PERF_RECORD_SWITCH_CPU_WIDE && ptd_bytes_take(&body, &other, sizeof(other)))
                *ret = ptd_switch_from_perf(record->misc, id, &other);
        else
                return false;
        return true;
}

/* The thread that was running when tracing began has no switch-in, but this record names it. perf starts the
 * CPUs one by one, and threads move between them meanwhile. */
static int add_start(ptd_bundle *bundle, history *cpu, const ptd_perf_record *record,
                     uint64_t beginning_ns) {
        const ptd_pause wait = { .from_ns = beginning_ns, .until_ns = record->time_ns, .cpu = record->cpu };
        ptd_bytes body = record->body;
        ptd_perf_ids ids;

        if (PTD_EXCHANGE(cpu->started, true) || !ptd_bytes_take(&body, &ids, sizeof(ids)))
                return 0;
        if (cpu->occupied && ptd_import_add_pause(bundle, wait, "perf was not yet tracing this CPU") < 0)
                return -ENOMEM;
        return ptd_switch_list_imply(&cpu->switches, ids.pid, ids.tid, false, record->time_ns);
}

/* Since the CPU's last record anyone may have run there, so that time goes to an unknown thread. */
static int add_loss(ptd_bundle *bundle, history *cpu, const ptd_perf_record *record) {
        const ptd_pause loss = {
                .from_ns = cpu->last_record_ns,
                .until_ns = record->time_ns,
                .cpu = record->cpu,
                .switches_stopped = true,
        };
        uint64_t last_read_ns = ptd_tsc_to_ns(&bundle->conversion, bundle->timing.reference_tsc);

        cpu->started = true;
        /* A thread that is not seen again gets its gap only if the recording is known to have gone on. */
        bundle->recording.end_ns = PTD_MAX(last_read_ns, loss.until_ns + 1);
        if (ptd_switch_list_imply(&cpu->switches, -1, -1, false, loss.from_ns) < 0 ||
            ptd_switch_list_imply(&cpu->switches, -1, -1, true, loss.until_ns) < 0 ||
            ptd_switch_list_imply(&cpu->switches, record->pid, record->tid, false, loss.until_ns) < 0)
                return -ENOMEM;
        return ptd_import_add_pause(bundle, loss, "perf lost the records of who ran");
}

/* When the first CPU began to be traced; 0 if the record of that may be lost. */
static uint64_t find_beginning_ns(const ptd_perf_file *file) {
        PTD_FOREACH(record, file->records, file->n_records) {
                if (record->type == PERF_RECORD_LOST)
                        break;
                if (record->type == PERF_RECORD_ITRACE_START)
                        return record->time_ns;
        }
        return 0;
}

static int collect(ptd_importer *importer, history *histories) {
        uint64_t beginning_ns = find_beginning_ns(&importer->file);

        PTD_FOREACH(record, importer->file.records, importer->file.n_records) {
                const ptd_map_entry *entry = ptd_map_find(&importer->cpus, record->cpu);
                history *cpu = entry ? histories + entry->number : NULL;
                ptd_switch change;
                int r = 0;

                /* perf records switches before it traces. Kept, they would look like overwritten history. */
                if (!cpu || record->time_ns < beginning_ns)
                        continue;
                if (record->type == PERF_RECORD_ITRACE_START)
                        r = add_start(importer->bundle, cpu, record, beginning_ns);
                else if (record->type == PERF_RECORD_LOST)
                        r = add_loss(importer->bundle, cpu, record);
                else if (read_switch(record, &change)) {
                        r = ptd_switch_list_add(&cpu->switches, change);
                        cpu->occupied = cpu->occupied || ptd_map_find(&importer->processes, change.pid);
                }
                if (r < 0)
                        return r;
                cpu->last_record_ns = record->time_ns;
        }
        return 0;
}

static int add_threads(ptd_importer *importer, const history *cpu) {
        PTD_FOREACH(change, cpu->switches.items, cpu->switches.count)
                if (change->tid > 0 && ptd_map_find(&importer->processes, change->pid) &&
                    (!ptd_import_task(importer, change->pid, change->tid) ||
                     !ptd_map_ensure(&importer->ran, change->tid)))
                        return -ENOMEM;
        return 0;
}

static bool has_switches(const ptd_perf_file *file) {
        PTD_FOREACH(event, file->events, file->n_events)
                if (event->context_switch)
                        return true;
        return false;
}

static int assume_only_thread(ptd_importer *importer, ptd_error *err) {
        const ptd_map_entry *only = ptd_map_next(&importer->pids, NULL);
        ptd_bundle *bundle = importer->bundle;

        if (importer->tasks.count != 1)
                return ptd_error_set(
                        err, -EPROTONOSUPPORT,
                        "The trace is per CPU but has no switch records to tell threads apart by; "
                        "record with --switch-events");
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                cpu->running_pid = only->number;
                cpu->running_tid = only->key;
        }
        return ptd_map_ensure(&importer->ran, only->key) ? 0 : ptd_error_oom(err);
}

int ptd_import_switches(ptd_importer *importer, ptd_error *err) {
        PTD_AUTO(ptd_freep) history *histories = NULL;
        ptd_bundle *bundle = importer->bundle;
        int r;

        if (bundle->n_cpus == 0)
                return 0;
        if (!has_switches(&importer->file))
                return assume_only_thread(importer, err);

        histories = calloc(bundle->n_cpus, sizeof(*histories));
        if (!histories)
                return ptd_error_oom(err);
        r = collect(importer, histories);
        for (size_t i = 0; i < bundle->n_cpus; i++) {
                if (r >= 0)
                        r = add_threads(importer, histories + i);
                if (r >= 0)
                        r = ptd_switch_list_store(&histories[i].switches, bundle->cpus + i);
                ptd_switch_list_clear(&histories[i].switches);
        }
        return r < 0 ? ptd_error_oom(err) : 0;
}
