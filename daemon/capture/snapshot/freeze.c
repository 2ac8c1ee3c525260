/* The quick half of a snapshot. The rings stand still only while they are copied. */
#include <sys/utsname.h>
#include <time.h>

#include "daemon/capture/perf/copy.h"
#include "daemon/capture/recorder.h"
#include "daemon/capture/snapshot/frozen.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* A PT ring on its way into the bundle. */
typedef struct pt_job {
        ptd_pt_ring *ring;
        const ptd_traced_thread *thread; /* or else it is of a CPU */
        size_t cpu_index;                /* in the bundle */
        ptd_pt_copy copy;
} pt_job;

typedef struct pt_jobs {
        pt_job *items;
        size_t count;
} pt_jobs;

static void pt_jobs_clear(pt_jobs *jobs) {
        PTD_FOREACH(job, jobs->items, jobs->count)
                ptd_stream_clear(&job->copy.stream);
        free(jobs->items);
}

void ptd_frozen_free(ptd_frozen *frozen) {
        if (!frozen)
                return;
        ptd_bundle_freep(&frozen->bundle);
        free(frozen->pauses.entries);
        ptd_pids_clear(&frozen->only_tids);
        ptd_pids_clear(&frozen->dropped_tids);
        free(frozen);
}

static int add_job(pt_jobs *jobs, pt_job what, uint64_t since_ns) {
        pt_job *job = PTD_APPEND(jobs->items, jobs->count);

        if (!job)
                return -ENOMEM;
        *job = what;
        return ptd_pt_copy_prepare(job->ring, since_ns, &job->copy);
}

static int prepare(ptd_recorder *recorder, ptd_bundle *bundle, pt_jobs *jobs) {
        ptd_tracer *tracer = recorder->tracer;

        if (!tracer) {
                PTD_MAP_FOREACH(ptd_traced_thread, thread, &recorder->threads->by_tid)
                        if (add_job(jobs, (pt_job){ .ring = &thread->ring, .thread = thread }, 0) < 0)
                                return -ENOMEM;
                return 0;
        }

        for (size_t id = 0; id < tracer->switch_rings.count; id++) {
                pt_job job = { .cpu_index = bundle->n_cpus };
                ptd_cpu *cpu;

                if (!tracer->switch_rings.by_cpu[id].header)
                        continue;
                cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);
                if (!cpu || ptd_copy_reserve(&cpu->switches, tracer->switch_rings.size) < 0)
                        return -ENOMEM;
                cpu->id = id;
                job.ring = tracer->pt_rings ? &tracer->pt_rings[id] : NULL;
                if ((job.ring ? add_job(jobs, job, recorder->joined_ns)
                              : ptd_copy_reserve(&cpu->samples, tracer->sample_rings.size)) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static size_t copy_records(const ptd_ring *ring, size_t max_record_bytes, ptd_blob *to, bool *ret_wrapped) {
        return ring->header ? ptd_ring_copy(ring, max_record_bytes, (uint8_t *) to->data, ret_wrapped) : 0;
}

static void copy_rings(ptd_recorder *recorder, ptd_bundle *bundle, pt_jobs *jobs) {
        const ptd_tracer *tracer = recorder->tracer;
        uint64_t begin_ns = ptd_clock_now(&recorder->clock);

        ptd_recorder_stop_rings(recorder, PTD_STOP_COPY);
        bundle->recording.end_ns = PTD_MAX(ptd_recorder_gate(recorder)->stopped_ns, recorder->start_ns);
        PTD_FOREACH(job, jobs->items, jobs->count)
                ptd_pt_copy_take(job->ring, &job->copy);
        ptd_recorder_restart_rings(recorder, PTD_STOP_COPY);
        recorder->standstill_ns = ptd_clock_now(&recorder->clock) - begin_ns;

        /* These can be read while they run, and what came after the end is left out later. */
        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus) {
                ptd_copy_trim(&cpu->switches,
                              copy_records(&tracer->switch_rings.by_cpu[cpu->id], PTD_SWITCH_MAX_BYTES,
                                           &cpu->switches, &cpu->switches_wrapped));
                if (recorder->lost_tsc) {
                        ptd_copy_trim(&cpu->switches, 0);
                        cpu->switches_wrapped = true;
                }
                if (ptd_blob_present(&cpu->samples))
                        ptd_copy_trim(&cpu->samples, copy_records(&tracer->sample_rings.by_cpu[cpu->id],
                                                                  PTD_SAMPLE_MAX_BYTES, &cpu->samples,
                                                                  &cpu->stream.wrapped));
        }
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
static int place_thread(const ptd_recorder *recorder, pt_job *job, ptd_bundle *bundle) {
        const ptd_traced_thread *thread = job->thread;
        const ptd_known_thread *known = ptd_map_get(&recorder->tracker.table.by_tid, thread->tid);
        ptd_process *process = ensure_process(bundle, thread->pid);
        ptd_task *task = process ? PTD_APPEND(process->tasks, process->n_tasks) : NULL;

        if (!task)
                return -ENOMEM;
        task->tid = thread->tid;
        task->exit_ns = thread->exit_ns;
        task->attached_ns = thread->attached_ns ?: thread->exit_ns ?: bundle->recording.end_ns;
        task->stream = ptd_pt_copy_finish(&job->copy);
        return ptd_set_string(&task->name, known ? known->name : NULL);
}

static int describe_trigger(const ptd_trigger_record *given, ptd_bundle *bundle) {
        static const ptd_trigger_record manual;
        ptd_trigger_record *trigger = &bundle->trigger;

        given = given ?: &manual;
        *trigger = *given;
        trigger->kind = given->kind ?: PTD_TRIGGER_MANUAL;
        trigger->reason = trigger->core_dump = NULL;
        trigger->time_ns = trigger->time_ns ?: bundle->recording.end_ns;
        if (ptd_set_string(&trigger->reason, given->reason) < 0)
                return -ENOMEM;
        return ptd_set_string(&trigger->core_dump, given->core_dump);
}

static void describe_timing(const ptd_recorder *recorder, ptd_bundle *bundle) {
        const ptd_pmu *pmu = &recorder->capture->pmu;

        bundle->conversion = recorder->clock.conversion;
        bundle->timing.nominal_ratio = pmu->nominal_ratio;
        if (bundle->conversion.mult)
                bundle->timing.reference_tsc = ptd_ns_to_tsc(&bundle->conversion, bundle->recording.end_ns);
        if (recorder->pt.has_mtc_period) {
                bundle->timing.mtc_period = recorder->pt.mtc_period;
                bundle->timing.tsc_ctc_numerator = pmu->tsc_ctc_numerator;
                bundle->timing.tsc_ctc_denominator = pmu->tsc_ctc_denominator;
        }
}

static int describe(ptd_recorder *recorder, ptd_bundle *bundle) {
        const ptd_tracer *tracer = recorder->tracer;
        uint64_t since_end_ns = ptd_clock_now(&recorder->clock) - bundle->recording.end_ns;
        struct utsname names = { 0 };
        ptd_host host;

        bundle->recording.end_realtime_ns = ptd_now_ns(CLOCK_REALTIME) - since_end_ns;
        bundle->recording.lost_records = recorder->tracker.lost_records;
        bundle->recording.shared = tracer && (tracer->setup.shared || tracer->was_shared);
        bundle->recording.sample_period_ns = tracer ? tracer->sample_period_ns : 0;
        /* Not for shared rings alone: the history from before they were shared has compressed returns. */
        bundle->recording.no_return_compression = recorder->pt.no_return_compression;
        if (recorder->source == PTD_SOURCE_SAMPLE)
                bundle->type = PTD_BUNDLE_SAMPLE;
        else
                describe_timing(recorder, bundle);

        uname(&names);
        ptd_capture_host(recorder->capture, &host);
        bundle->cpu_info.family = host.family;
        bundle->cpu_info.model = host.model;
        bundle->cpu_info.stepping = host.stepping;
        if (ptd_set_string(&bundle->cpu_info.vendor, host.vendor) < 0 ||
            ptd_set_string(&bundle->host.name, names.nodename) < 0 ||
            ptd_set_string(&bundle->host.kernel, names.release) < 0 ||
            ptd_set_string(&bundle->recording.name, recorder->name) < 0)
                return -ENOMEM;
        return ptd_set_string(&bundle->recording.target, recorder->description);
}

static int copy_pids(const ptd_pids *from, ptd_pids *to) {
        PTD_FOREACH(pid, from->items, from->count)
                if (ptd_pids_add(to, *pid) < 0)
                        return -ENOMEM;
        return 0;
}

static int copy_pauses(ptd_recorder *recorder, ptd_frozen *frozen) {
        const ptd_pauses *pauses = &ptd_recorder_gate(recorder)->pauses;

        PTD_FOREACH(entry, pauses->entries, pauses->count) {
                ptd_pause_entry *copy;

                if (entry->until_ns > frozen->bundle->recording.end_ns)
                        continue;
                copy = PTD_APPEND(frozen->pauses.entries, frozen->pauses.count);
                if (!copy)
                        return -ENOMEM;
                *copy = *entry;
        }
        if (ptd_pauses_export(&frozen->pauses, frozen->bundle) < 0)
                return -ENOMEM;
        return ptd_pauses_export(&recorder->tracker.losses, frozen->bundle);
}

static int copy_processes(ptd_recorder *recorder, ptd_bundle *bundle, pt_jobs *jobs) {
        int r;

        /* Before the table is brought up to date, which may forget the threads that the jobs point to. */
        PTD_FOREACH(job, jobs->items, jobs->count)
                if (!job->thread)
                        bundle->cpus[job->cpu_index].stream = ptd_pt_copy_finish(&job->copy);
                else if (place_thread(recorder, job, bundle) < 0)
                        return -ENOMEM;

        /* A process that it fails to find is a gap, but after a loss the table may be wrong. */
        r = ptd_tracker_sync(&recorder->tracker);
        if (r < 0 && recorder->tracker.lost_ns)
                return r;
        return ptd_processes_export(&recorder->tracker.table, !recorder->threads, bundle);
}

static int freeze(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_frozen *frozen) {
        PTD_AUTO(pt_jobs_clear) pt_jobs jobs = { 0 };
        ptd_bundle *bundle = frozen->bundle = ptd_bundle_new();
        int r;

        ptd_recorder_refresh_clock(recorder);
        if (recorder->threads)
                ptd_tracker_drain(&recorder->tracker);
        if (!bundle || prepare(recorder, bundle, &jobs) < 0)
                return -ENOMEM;
        bundle->recording.start_ns = recorder->start_ns;
        copy_rings(recorder, bundle, &jobs);

        r = copy_processes(recorder, bundle, &jobs);
        if (r < 0)
                return r;
        frozen->target = recorder->target.kind;
        if (describe(recorder, bundle) < 0 || describe_trigger(trigger, bundle) < 0 ||
            copy_pauses(recorder, frozen) < 0 || copy_pids(&recorder->target.tids, &frozen->only_tids) < 0)
                return -ENOMEM;
        return copy_pids(&recorder->dropped_tids, &frozen->dropped_tids);
}

int ptd_recorder_freeze(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_frozen **ret,
                        ptd_error *err) {
        PTD_AUTO(ptd_frozen_freep) ptd_frozen *frozen = calloc(1, sizeof(*frozen));
        int r = frozen ? freeze(recorder, trigger, frozen) : -ENOMEM;

        if (r < 0)
                return ptd_error_set(err, r, "Cannot copy recording \"%s\" (%m); it goes on, so try again",
                                     recorder->name);
        *ret = PTD_STEAL(frozen);
        return 0;
}
