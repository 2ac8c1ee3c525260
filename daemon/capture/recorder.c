/* A running recorder: how its parts react to each other, and what can be done to it. */
#include "daemon/capture/recorder.h"

#include <inttypes.h>

#include "daemon/capture/host/cgroup.h"

#define JUST_EXITED_NS (5 * PTD_NS_PER_SEC)

static void notice(ptd_recorder *recorder, const ptd_error *what) {
        if (recorder->started && recorder->on_notice)
                recorder->on_notice(recorder, what->message, recorder->userdata);
}

/* For a problem that would otherwise be reported for every new thread or process. */
static void notice_once(ptd_recorder *recorder, bool *noticed, const ptd_error *what) {
        if (!PTD_EXCHANGE(*noticed, true))
                notice(recorder, what);
}

static void on_thread(ptd_known_thread *thread, void *userdata) {
        ptd_recorder *recorder = userdata;
        ptd_source *source = &recorder->source;
        ptd_error err, untraced;
        int r;

        if (!recorder->started || !source->driver->follow_thread ||
            ptd_pids_contain(&recorder->dropped_tids, thread->tid))
                return;
        r = source->driver->follow_thread(source, thread, &err);
        if (r < 0 && r != -ESRCH) {
                ptd_error_format(&untraced, r, "Thread %d is not traced: %s", thread->tid, err.message);
                notice_once(recorder, &recorder->noticed_untraced, &untraced);
        }
}

static void update_triggers(ptd_recorder *recorder) {
        ptd_error err;

        /* Writes belong among the records, above all before a snapshot. */
        ptd_code_watch_drain(&recorder->capture->code_watch);
        ptd_code_release_schedule(&recorder->capture->code_release);
        if (recorder->started && recorder->source.driver->follow_code &&
            recorder->source.driver->follow_code(&recorder->source, &err) < 0)
                notice(recorder, &err);
        if (recorder->started)
                ptd_capture_refresh_code_filter(recorder->capture);
        if (recorder->started && ptd_trigger_set_update(&recorder->triggers, &err) < 0)
                notice_once(recorder, &recorder->noticed_breakpoints, &err);
}

static void on_processes_changed(void *userdata) {
        update_triggers(userdata);
}

static void on_loss(void *userdata) {
        ptd_recorder *recorder = userdata;
        ptd_error what;

        ptd_error_format(&what, -ENOBUFS,
                         "Read all processes again, as records about them were lost (%" PRIu64 " so far)",
                         recorder->tracker.lost_records);
        notice(recorder, &what);
}

static void on_leavers(const ptd_pids *pids, void *userdata) {
        ptd_recorder *recorder = userdata;
        ptd_source *source = &recorder->source;
        ptd_error err;

        if (recorder->started && source->driver->follow_leavers &&
            source->driver->follow_leavers(source, pids, &err) < 0)
                notice(recorder, &err);
}

/* Stopping all rings takes an interrupt for each, and meanwhile the one that matters most would run on. */
static void hold_for_thread(ptd_recorder *recorder, int cpu, pid_t tid) {
        if (recorder->source.driver->stop_ring)
                recorder->source.driver->stop_ring(&recorder->source, cpu, tid);
        ptd_recorder_hold(recorder);
}

static void fire(ptd_recorder *recorder, const ptd_trigger_record *trigger, ptd_evidence *evidence) {
        recorder->evidence = evidence;
        if (recorder->on_trigger)
                recorder->on_trigger(recorder, trigger, recorder->userdata);
        else
                ptd_recorder_release(recorder);
        recorder->evidence = NULL;
}

static void find_tail(ptd_recorder *recorder, int cpu, pid_t tid, uint64_t time_ns, ptd_blob *ret) {
        if (recorder->source.driver->find_tail)
                recorder->source.driver->find_tail(&recorder->source, cpu, tid, time_ns, ret);
}

static void mute_tails(ptd_recorder *recorder, bool mute) {
        if (recorder->source.driver->mute_tails)
                recorder->source.driver->mute_tails(&recorder->source, mute);
}

static uint64_t history_ns(ptd_recorder *recorder) {
        ptd_recorder_status status;
        bool wrapped = false;

        if (ptd_recorder_status_get(recorder, &status) < 0)
                return 0;
        PTD_FOREACH(buffer, status.buffers, status.n_buffers)
                wrapped |= buffer->wrapped && buffer->history_ns != 0;
        free(status.buffers);
        return wrapped ? status.history_ns : 0;
}

static const ptd_trigger_owner trigger_owner = {
        .hold = hold_for_thread,
        .release = ptd_recorder_release,
        .fire = fire,
        .freeze = ptd_recorder_freeze,
        .discard = ptd_frozen_free,
        .history_ns = history_ns,
        .changed = update_triggers,
        .notice = notice,
        .find_tail = find_tail,
        .mute_tails = mute_tails,
};

static int watch_cgroup(ptd_recorder *recorder, ptd_error *err) {
        const ptd_target *target = &recorder->target;

        if (target->kind != PTD_TARGET_CGROUP)
                return 0;
        return ptd_cgroup_watch_update(&recorder->cgroup_watch, recorder->capture->event, target->mount,
                                       target->cgroup, err);
}

int ptd_recorder_attach(ptd_recorder *recorder, int cpu, ptd_error *err) {
        PTD_AUTO(ptd_scope_close) ptd_scope scope = { 0 };
        uint64_t id = 0;
        int r = watch_cgroup(recorder, err);

        if (r >= 0)
                r = ptd_target_open_scope(&recorder->target, &scope, &id, err);
        if (r >= 0)
                r = ptd_tracker_attach(&recorder->tracker, &scope, &recorder->capture->cpus, cpu, err);
        if (r >= 0)
                r = ptd_trigger_set_attach(&recorder->triggers, &scope, cpu, err);
        if (r >= 0 && cpu == PTD_ANY_CPU)
                recorder->cgroup_id = id;
        return r;
}

/* Reopens everything if the target's path leads to another cgroup than before. */
static int follow_cgroup(ptd_recorder *recorder, ptd_error *err) {
        uint64_t id = ptd_cgroup_id(recorder->target.mount, recorder->target.cgroup);
        int r = 0;

        if (id != 0 && id != recorder->cgroup_id) {
                r = ptd_recorder_attach(recorder, PTD_ANY_CPU, err);
                if (r >= 0)
                        r = recorder->source.driver->follow_cgroup(&recorder->source, err);
                if (r < 0)
                        recorder->cgroup_id = 0;
        }
        return r;
}

void ptd_recorder_mark_cpus(const ptd_recorder *recorder, bool *marks) {
        const ptd_target *target = &recorder->target;

        ptd_cgroup_mark_cpus(target->mount, target->kind == PTD_TARGET_CGROUP ? target->cgroup : "/", marks,
                             recorder->capture->cpus.n_possible);
}

/* A CPU that leaves the cpuset keeps its rings, with their history. */
static void follow_cpuset(ptd_recorder *recorder) {
        const ptd_cpus *cpus = &recorder->capture->cpus;
        PTD_AUTO(ptd_freep) bool *allowed = calloc(cpus->n_possible, sizeof(*allowed));

        if (!allowed || ptd_cgroup_id(recorder->target.mount, recorder->target.cgroup) == 0)
                return;
        ptd_recorder_mark_cpus(recorder, allowed);
        for (size_t cpu = 0; cpu < cpus->n_possible; cpu++) {
                if (!allowed[cpu] || PTD_EXCHANGE(recorder->allowed_cpus[cpu], true))
                        continue;
                if (cpus->online[cpu])
                        ptd_recorder_reopen_cpu(recorder, (int) cpu);
        }
}

static void on_cgroup_changed(void *userdata) {
        ptd_recorder *recorder = userdata;
        ptd_error err;
        int r = watch_cgroup(recorder, &err);

        if (r >= 0)
                r = follow_cgroup(recorder, &err);
        if (r < 0 && r != -ENOENT)
                notice(recorder, &err);
        ptd_tracker_sync(&recorder->tracker);
        follow_cpuset(recorder);
}

void ptd_recorder_connect(ptd_recorder *recorder) {
        recorder->tracker = (ptd_tracker){
                .target = &recorder->target,
                .on_change = on_processes_changed,
                .on_loss = on_loss,
                .on_leavers = on_leavers,
                .userdata = recorder,
        };
        ptd_processes_init(&recorder->tracker.table, &recorder->capture->code);
        recorder->tracker.table.on_thread = on_thread;
        recorder->tracker.table.userdata = recorder;
        recorder->triggers.context = (ptd_trigger_context){
                .tracker = &recorder->tracker,
                .cpus = &recorder->capture->cpus,
                .owner = &trigger_owner,
                .recorder = recorder,
        };
        recorder->cgroup_watch = (ptd_cgroup_watch){ .on_change = on_cgroup_changed, .userdata = recorder };
}

int ptd_recorder_retarget(ptd_recorder *recorder, const char *cgroup, ptd_error *err) {
        PTD_AUTO(ptd_target_clear) ptd_target other = { 0 };
        ptd_target *target = &recorder->target;
        int r;

        if (target->kind != PTD_TARGET_CGROUP)
                return ptd_error_set(err, -EINVAL, "Recording \"%s\" is not of a cgroup", recorder->name);
        r = ptd_target_init(&other, &(ptd_recorder_options){ .cgroup = cgroup }, target->mount, err);
        if (r < 0)
                return r;
        if (ptd_cgroup_id(target->mount, other.cgroup) == recorder->cgroup_id)
                return 0;

        target->cgroup = PTD_EXCHANGE(other.cgroup, target->cgroup);
        r = follow_cgroup(recorder, err);
        if (r < 0) {
                target->cgroup = PTD_EXCHANGE(other.cgroup, target->cgroup);
                follow_cgroup(recorder, NULL);
        }
        ptd_tracker_sync(&recorder->tracker);
        return r;
}

void ptd_recorder_reopen_cpu(ptd_recorder *recorder, int cpu) {
        ptd_source *source = &recorder->source;
        ptd_error err, what;
        int r = ptd_recorder_attach(recorder, cpu, &err);

        /* A cpuset names only CPUs that are online. */
        recorder->allowed_cpus[cpu] = true;
        if (source->driver->reopen_cpu)
                r = source->driver->reopen_cpu(source, cpu, r < 0 ? NULL : &err) ?: r;
        /* The CPU was running before ptd heard of it. */
        ptd_tracker_rescan(&recorder->tracker);
        if (r < 0 && r != -ENOENT) {
                ptd_error_format(&what, r, "CPU %d is online but not recorded: %s", cpu, err.message);
                notice(recorder, &what);
        }
}

void ptd_recorder_refresh_clock(ptd_recorder *recorder) {
        ptd_clock clock;
        ptd_error what;

        if (recorder->clock.conversion.mult == 0 || ptd_clock_read(&clock, NULL) < 0)
                return;
        if (clock.conversion.mult != 0) {
                recorder->clock = clock;
        } else if (recorder->source.driver->per_cpu) {
                ptd_error_format(&what, -EOPNOTSUPP, PTD_NO_TSC);
                notice_once(recorder, &recorder->source.lost_tsc, &what);
        }
}

void ptd_recorder_hold(ptd_recorder *recorder) {
        recorder->n_holds++;
        recorder->source.driver->stop(&recorder->source, PTD_STOP_HOLD);
}

void ptd_recorder_release(ptd_recorder *recorder) {
        if (recorder->n_holds == 0)
                return;
        recorder->n_holds--;
        recorder->source.driver->restart(&recorder->source, PTD_STOP_HOLD);
}

int ptd_recorder_pause(ptd_recorder *recorder, PTD_UNUSED ptd_error *err) {
        if (!PTD_EXCHANGE(recorder->source.paused, true))
                recorder->source.driver->stop(&recorder->source, PTD_STOP_PAUSE);
        return 0;
}

int ptd_recorder_resume(ptd_recorder *recorder, PTD_UNUSED ptd_error *err) {
        if (PTD_EXCHANGE(recorder->source.paused, false))
                recorder->source.driver->restart(&recorder->source, PTD_STOP_PAUSE);
        return 0;
}

const char *ptd_recorder_function_problem(const ptd_recorder *recorder, size_t index) {
        return ptd_watched_problem(&recorder->triggers.watched.functions[index]);
}

bool ptd_recorder_covers(ptd_recorder *recorder, pid_t pid) {
        const ptd_known_process *process;

        if (ptd_target_covers(&recorder->target, pid))
                return true;
        if (ptd_process_of(pid) != -ESRCH)
                return false;
        ptd_tracker_drain(&recorder->tracker);
        process = ptd_map_get(&recorder->tracker.table.by_pid, pid);
        return process && process->exit_ns + JUST_EXITED_NS > ptd_clock_now(&recorder->clock);
}

static bool records_thread(const ptd_recorder *recorder, pid_t tid) {
        if (ptd_pids_contain(&recorder->dropped_tids, tid))
                return false;
        if (recorder->target.kind == PTD_TARGET_THREADS)
                return ptd_pids_contain(&recorder->target.tids, tid);
        if (recorder->source.driver->has_thread)
                return recorder->source.driver->has_thread(&recorder->source, tid);
        return ptd_map_find(&recorder->tracker.table.by_tid, tid);
}

int ptd_recorder_stop_thread(ptd_recorder *recorder, pid_t tid, ptd_error *err) {
        ptd_target *target = &recorder->target;
        int left = 0;

        if (target->wide)
                return ptd_error_set(
                        err, -EINVAL,
                        "Recording \"%s\" has a ring for each CPU, so one thread cannot be stopped; stop "
                        "all of it, and record with --pid or --tid",
                        recorder->name);
        ptd_tracker_drain(&recorder->tracker);
        if (!records_thread(recorder, tid))
                return ptd_error_set(
                        err, -ESRCH,
                        "Recording \"%s\" does not have thread %d; ptctl status --json lists its buffers",
                        recorder->name, tid);
        if (ptd_pids_add(&recorder->dropped_tids, tid) < 0)
                return ptd_error_oom(err);

        ptd_pids_remove(&target->tids, tid);
        if (recorder->source.driver->drop_thread)
                recorder->source.driver->drop_thread(&recorder->source, tid);
        if (target->kind == PTD_TARGET_THREADS)
                return (int) target->tids.count;
        PTD_MAP_FOREACH(ptd_known_thread, thread, &recorder->tracker.table.by_tid)
                left += records_thread(recorder, thread->tid);
        return left;
}

static bool is_gone(const ptd_recorder *recorder, size_t n_processes) {
        const ptd_target *target = &recorder->target;

        if (target->kind == PTD_TARGET_CGROUP)
                return ptd_cgroup_id(target->mount, target->cgroup) == 0;
        PTD_FOREACH(tid, target->tids.items, target->tids.count) {
                const ptd_known_thread *thread = ptd_map_get(&recorder->tracker.table.by_tid, *tid);

                if (thread && !thread->exit_ns)
                        return false;
        }
        return target->kind == PTD_TARGET_THREADS || n_processes == 0;
}

static void add_up(ptd_recorder_status *status, uint64_t age_ns) {
        status->history_ns = age_ns;
        PTD_FOREACH(buffer, status->buffers, status->n_buffers) {
                status->charged_bytes += buffer->charged_bytes;
                buffer->history_ns = PTD_MIN(buffer->history_ns, age_ns);
                if (buffer->wrapped &&
                    (ptd_streq(buffer->kind, "trace") || ptd_streq(buffer->kind, "samples")))
                        status->history_ns = PTD_MIN(status->history_ns, buffer->history_ns);
        }
}

int ptd_recorder_status_get(ptd_recorder *recorder, ptd_recorder_status *ret) {
        ptd_source *source = &recorder->source;
        ptd_recorder_status status = {
                .source = source->driver->kind,
                .per_cpu = source->driver->per_cpu,
                .paused = source->paused,
                .yielded = source->stops->by_reason[PTD_STOP_YIELD],
                .cgroup = recorder->target.cgroup,
                .pt = source->pt,
                .sample_period_ns = source->sample_period_ns,
                .standstill_ns = source->standstill_ns,
        };

        ptd_tracker_drain(&recorder->tracker);
        status.lost_records = recorder->tracker.lost_records;
        status.n_breakpoints = ptd_trigger_set_count_breakpoints(&recorder->triggers);
        status.n_processes =
                recorder->tracker.table.by_pid.count - recorder->tracker.table.n_exited_processes;
        status.target_gone = is_gone(recorder, status.n_processes);

        if (source->driver->report(source, &status) < 0 ||
            ptd_rings_report(&recorder->tracker.rings, &status) < 0 ||
            ptd_rings_report(&recorder->triggers.context.rings, &status) < 0) {
                free(status.buffers);
                return -ENOMEM;
        }
        add_up(&status, ptd_clock_now(&recorder->clock) - source->start_ns);
        *ret = status;
        return 0;
}
