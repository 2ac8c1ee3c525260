/* Starting and ending a recorder. All that can be refused is checked before shared rings are touched. */
#include "daemon/capture/recorder.h"
#include "daemon/capture/source/sizing.h"
#include "lib/base/text.h"

#define DEFAULT_SAMPLE_PERIOD_NS PTD_NS_PER_MSEC
/* The kernel's own floor. */
#define MIN_SAMPLE_PERIOD_NS (10 * PTD_NS_PER_USEC)

static bool same_options(const ptd_pt_options *a, const ptd_pt_options *b) {
        return a->has_mtc_period == b->has_mtc_period && a->mtc_period == b->mtc_period &&
               a->psb_period == b->psb_period && a->no_tsc == b->no_tsc && a->cyc == b->cyc &&
               a->no_return_compression == b->no_return_compression;
}

static bool has_pt_options(const ptd_pt_options *options) {
        return options->has_psb_period || !same_options(options, &(ptd_pt_options){ 0 });
}

static bool is_per_thread(const ptd_recorder *recorder) {
        return recorder->source == PTD_SOURCE_INTEL_PT && !recorder->target.wide;
}

static ptd_tracer *tracer_to_share(const ptd_recorder *recorder) {
        return recorder->source == PTD_SOURCE_INTEL_PT && recorder->target.wide
                       ? recorder->capture->pt_tracer
                       : NULL;
}

static int check_sharing(const ptd_recorder *recorder, ptd_error *err) {
        const ptd_capture *capture = recorder->capture;
        bool per_cpu = recorder->target.wide;
        const ptd_recorder *holder = ptd_capture_pt_holder(capture, !per_cpu);

        if (capture->yielded)
                return ptd_error_set(
                        err, -EBUSY,
                        "The Intel PT unit is lent out through ptctl yield; wait for that command to "
                        "end, or record with --source sample");
        if (holder)
                return ptd_error_set(
                        err, -EBUSY,
                        "Recording \"%s\" uses Intel PT per %s, which rules out doing so per %s; stop it, %s",
                        holder->name, per_cpu ? "thread" : "CPU", per_cpu ? "CPU" : "thread",
                        per_cpu ? "or record with --source sample" : "or record with --pid and --per-cpu");

        holder = per_cpu ? ptd_capture_pt_holder(capture, true) : NULL;
        if (holder && !same_options(&holder->pt, &recorder->pt))
                return ptd_error_set(
                        err, -EBUSY,
                        "Recording \"%s\" holds the Intel PT rings with other options, so they cannot be "
                        "shared; use the same PT options, or stop it",
                        holder->name);
        if (holder && holder->paused)
                return ptd_error_set(
                        err, -EBUSY,
                        "Recording \"%s\" holds the Intel PT rings and is paused; resume it or stop it",
                        holder->name);
        return 0;
}

static int choose_pt(ptd_recorder *recorder, const ptd_recorder_options *options, ptd_error *err) {
        int r;

        if (!recorder->capture->pmu.present)
                return ptd_error_set(err, -EOPNOTSUPP, PTD_NO_PT);
        recorder->source = PTD_SOURCE_INTEL_PT;
        recorder->pt = options->pt;
        if (options->pt.no_tsc && recorder->target.wide)
                return ptd_error_set(
                        err, -EINVAL,
                        "Per-CPU rings need time stamps to tell threads apart; leave out --no-tsc, or "
                        "record with --pid or --tid");

        r = ptd_pmu_resolve(&recorder->capture->pmu, &recorder->pt, err);
        if (r >= 0)
                r = ptd_clock_read(&recorder->clock, err);
        if (r < 0)
                return r;
        if (recorder->target.wide && recorder->clock.conversion.mult == 0)
                return ptd_error_set(err, -EOPNOTSUPP, PTD_NO_TSC);
        if (tracer_to_share(recorder) && !options->pt.has_psb_period)
                recorder->pt.psb_period = tracer_to_share(recorder)->pt.psb_period;
        return check_sharing(recorder, err);
}

static int choose_source(ptd_recorder *recorder, const ptd_recorder_options *options, ptd_error *err) {
        if (options->source == PTD_SOURCE_INTEL_PT ||
            (options->source == PTD_SOURCE_AUTO && recorder->capture->pmu.present))
                return choose_pt(recorder, options, err);

        /* With auto they are let pass, so that one configuration serves hosts with and without PT. */
        if (options->source == PTD_SOURCE_SAMPLE && has_pt_options(&options->pt))
                return ptd_error_set(err, -EINVAL,
                                     "Intel PT options mean nothing to --source sample; leave them out");
        if (options->sample_period_ns &&
            (options->sample_period_ns < MIN_SAMPLE_PERIOD_NS || options->sample_period_ns > INT64_MAX))
                return ptd_error_set(err, -EINVAL,
                                     "The kernel cannot sample at that period; use 10 us or more");
        recorder->source = PTD_SOURCE_SAMPLE;
        return 0;
}

static int choose_size(ptd_recorder *recorder, const ptd_recorder_options *options, uint64_t *ret,
                       ptd_error *err) {
        PTD_AUTO(ptd_pids_clear) ptd_pids tids = { 0 };
        const ptd_tracer *shared = tracer_to_share(recorder);
        ptd_layout layout = {
                .source = recorder->source,
                .n_cpus = recorder->capture->cpus.n_online,
                .triggers = ptd_trigger_set_wanted(options),
                .contiguous = recorder->capture->pmu.needs_contiguous_ring,
                .joined_bytes = shared ? shared->setup.buffer_bytes : 0,
        };

        if (is_per_thread(recorder) && options->target == PTD_TARGET_PROCESS) {
                int r = ptd_list_threads(options->pid, &tids);

                if (r < 0)
                        return ptd_error_set(err, r, "Cannot list the threads of process %d: %m",
                                             options->pid);
        }
        if (is_per_thread(recorder))
                layout.n_threads = PTD_MAX(tids.count + recorder->target.tids.count, 1);
        return ptd_layout_choose(&layout, options->buffer_bytes, recorder->capture->budget,
                                 options->limit_bytes, ret, err);
}

static int start_tracking(ptd_recorder *recorder, const ptd_recorder_options *options, uint64_t buffer_bytes,
                          ptd_error *err) {
        ptd_capture *capture = recorder->capture;
        ptd_rings rings = { .budget = &recorder->budget,
                            .clock = &recorder->clock,
                            .event = capture->event };
        int r;

        recorder->triggers.context.rings = rings;
        recorder->tracker.rings = rings;
        recorder->tracker.rings.size = ptd_sideband_ring_bytes(buffer_bytes);
        r = ptd_trigger_set_init(&recorder->triggers, options, &capture->tracepoints, err);
        if (r >= 0)
                r = ptd_recorder_attach(recorder, PTD_ANY_CPU, err);
        if (r < 0)
                return r;

        r = ptd_tracker_sync(&recorder->tracker);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read the target's processes: %m");
        return ptd_function_trigger_place(&recorder->triggers.functions, err);
}

static int refuse_taken_thread(const ptd_capture *capture, pid_t tid, ptd_error *err) {
        const ptd_recorder *other;

        LIST_FOREACH(other, &capture->recorders, siblings)
                if (other->threads && ptd_map_find(&other->threads->by_tid, tid))
                        return ptd_error_set(
                                err, -EBUSY,
                                "Recording \"%s\" already traces thread %d; take snapshots of that, or stop it",
                                other->name, tid);
        return -EBUSY;
}

static int start_threads(ptd_recorder *recorder, uint64_t buffer_bytes, ptd_error *err) {
        const ptd_pmu *pmu = &recorder->capture->pmu;
        struct perf_event_attr attr =
                ptd_event_attr(&recorder->clock, pmu->type, ptd_pmu_config(pmu, &recorder->pt));
        const ptd_target *target = &recorder->target;

        recorder->threads = ptd_threads_new(&attr, buffer_bytes, &recorder->budget, &recorder->clock);
        if (!recorder->threads)
                return ptd_error_oom(err);

        PTD_MAP_FOREACH(ptd_known_thread, thread, &recorder->tracker.table.by_tid) {
                int r;

                if (thread->exit_ns ||
                    (target->kind == PTD_TARGET_THREADS && !ptd_pids_contain(&target->tids, thread->tid)))
                        continue;
                r = ptd_threads_add(recorder->threads, thread->process->pid, thread->tid, err);
                if (r == -EBUSY)
                        return refuse_taken_thread(recorder->capture, thread->tid, err);
                if (r < 0 && r != -ESRCH)
                        return r;
        }
        if (recorder->threads->by_tid.count == 0)
                return ptd_error_set(err, -ESRCH,
                                     "The target has exited; ps -eL lists the threads that run");
        return 0;
}

static int start_tracer(ptd_recorder *recorder, const ptd_recorder_options *options, uint64_t buffer_bytes,
                        ptd_error *err) {
        PTD_AUTO(ptd_tracer_freep) ptd_tracer *made = NULL;
        ptd_tracer *tracer = tracer_to_share(recorder);
        ptd_capture *capture = recorder->capture;
        bool pt = recorder->source == PTD_SOURCE_INTEL_PT;
        int r;

        if (!tracer) {
                tracer = made = malloc(sizeof(*made));
                if (!made)
                        return ptd_error_oom(err);
                *made = (ptd_tracer){
                        .source = recorder->source,
                        .pt = recorder->pt,
                        .sample_period_ns = pt ? 0 : options->sample_period_ns ?: DEFAULT_SAMPLE_PERIOD_NS,
                        .pmu = &capture->pmu,
                        .cpus = &capture->cpus,
                        .event = capture->event,
                        /* PT rings may outlive the recording that opens them. */
                        .budget = pt ? capture->budget : &recorder->budget,
                        .clock = recorder->clock,
                };
        }
        r = ptd_tracer_join(tracer, (ptd_tracer_member){ recorder->name, &recorder->target, buffer_bytes },
                            err);
        if (r < 0)
                return r;

        made = NULL;
        recorder->tracer = tracer;
        recorder->joined_ns = ptd_clock_now(&recorder->clock);
        if (pt)
                capture->pt_tracer = tracer;
        return 0;
}

int ptd_recorder_start(ptd_capture *capture, const ptd_recorder_options *options, ptd_recorder **ret,
                       ptd_error *err) {
        PTD_AUTO(ptd_recorder_freep) ptd_recorder *recorder = malloc(sizeof(*recorder));
        uint64_t buffer_bytes = 0;
        int r;

        if (!recorder)
                return ptd_error_oom(err);
        *recorder = (ptd_recorder){
                .capture = capture,
                .on_trigger = options->on_trigger,
                .on_notice = options->on_notice,
                .userdata = options->userdata,
                .budget = { .limit_bytes = options->limit_bytes ?: UINT64_MAX, .parent = capture->budget },
        };
        ptd_recorder_connect(recorder);
        if (ptd_set_string(&recorder->name, options->name ?: "") < 0 ||
            ptd_set_string(&recorder->description, options->description) < 0)
                return ptd_error_oom(err);

        /* Without uevents the list may be out of date. If it cannot be read, the old one will do. */
        ptd_cpus_read(&capture->cpus);
        r = ptd_target_needs_cgroups(options) ? ptd_capture_find_cgroups(capture, err) : 0;
        if (r >= 0)
                r = ptd_target_init(&recorder->target, options, capture->cgroup_mount, err);
        if (r >= 0)
                r = choose_source(recorder, options, err);
        if (r >= 0)
                r = choose_size(recorder, options, &buffer_bytes, err);
        if (r >= 0)
                r = start_tracking(recorder, options, buffer_bytes, err);
        if (r < 0)
                return r;

        if (recorder->source == PTD_SOURCE_INTEL_PT && !options->pt.has_psb_period &&
            !tracer_to_share(recorder))
                recorder->pt.psb_period = ptd_pmu_psb_period_for(&capture->pmu, buffer_bytes);
        recorder->start_ns = ptd_clock_now(&recorder->clock);
        r = is_per_thread(recorder) ? start_threads(recorder, buffer_bytes, err)
                                    : start_tracer(recorder, options, buffer_bytes, err);
        if (r < 0)
                return r;

        recorder->started = true;
        LIST_INSERT_HEAD(&capture->recorders, recorder, siblings);
        *ret = PTD_STEAL(recorder);
        return 0;
}

static void leave_tracer(ptd_recorder *recorder) {
        ptd_tracer *tracer = recorder->tracer;

        ptd_tracer_leave(tracer, &recorder->target);
        if (tracer->n_members > 0) {
                while (recorder->n_holds > 0)
                        ptd_recorder_release(recorder);
                return;
        }
        if (recorder->capture->pt_tracer == tracer)
                recorder->capture->pt_tracer = NULL;
        ptd_tracer_free(tracer);
}

void ptd_recorder_free(ptd_recorder *recorder) {
        if (!recorder)
                return;
        if (recorder->started)
                LIST_REMOVE(recorder, siblings);

        /* First, as the others' history may need the room. */
        ptd_follower_close(&recorder->follower);
        ptd_trigger_set_close(&recorder->triggers);
        ptd_tracker_close(&recorder->tracker);
        if (recorder->tracer)
                leave_tracer(recorder);
        if (recorder->threads)
                ptd_threads_free(recorder->threads);

        ptd_target_clear(&recorder->target);
        ptd_pids_clear(&recorder->dropped_tids);
        free(recorder->name);
        free(recorder->description);
        free(recorder);
}
