/* Starting and ending a recorder. All that can be refused is checked before shared rings are touched. */
#include "daemon/capture/recorder.h"
#include "daemon/capture/source/intel-pt-threads.h"
#include "daemon/capture/source/intel-pt.h"
#include "daemon/capture/source/sample.h"
#include "lib/base/text.h"

static const ptd_source_driver *choose_driver(const ptd_recorder *recorder, ptd_source_kind kind) {
        if (kind == PTD_SOURCE_SAMPLE || (kind == PTD_SOURCE_AUTO && !recorder->capture->pt.pmu.present))
                return &ptd_sample_driver;
        return recorder->target.wide ? &ptd_intel_pt_driver : &ptd_intel_pt_threads_driver;
}

static int configure_source(ptd_recorder *recorder, const ptd_recorder_options *options,
                            uint64_t *ret_buffer_bytes, ptd_error *err) {
        ptd_capture *capture = recorder->capture;
        ptd_ring_plan plan = { .n_cpus = capture->cpus.n_online,
                               .trigger_bytes = ptd_trigger_ring_bytes(options) };
        int r;

        recorder->allowed_cpus = calloc(capture->cpus.n_possible, sizeof(*recorder->allowed_cpus));
        if (!recorder->allowed_cpus)
                return ptd_error_oom(err);
        ptd_recorder_mark_cpus(recorder, recorder->allowed_cpus);
        for (size_t cpu = 0; cpu < capture->cpus.n_possible; cpu++)
                plan.n_spare_cpus += capture->cpus.online[cpu] && !recorder->allowed_cpus[cpu];

        recorder->source = (ptd_source){
                .driver = choose_driver(recorder, options->source),
                .name = recorder->name,
                .tracker = &recorder->tracker,
                .cpus = &capture->cpus,
                .allowed_cpus = recorder->allowed_cpus,
                .unit = &capture->pt,
                .stacks = &capture->stacks,
                .event = capture->event,
                .budget = &recorder->budget,
                .clock = &recorder->clock,
                .fault_tracepoint = options->on_crash ? capture->tracepoints.signal_generate.id : 0,
        };
        r = recorder->source.driver->configure(&recorder->source, options, &plan, err);
        if (r < 0)
                return r;
        return ptd_ring_plan_choose(&plan, options->buffer_bytes, capture->budget, options->limit_bytes,
                                    ret_buffer_bytes, err);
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
        /* Before any mapping is read. A host that refuses them still records, and the probe says what it
         * misses. */
        ptd_stack_programs_load(&capture->stacks, NULL);
        r = ptd_trigger_set_init(&recorder->triggers, options, &capture->tracepoints, &capture->crashes,
                                 &capture->call_timer, err);
        if (r >= 0)
                r = ptd_recorder_attach(recorder, PTD_ANY_CPU, err);
        if (r < 0)
                return r;

        r = ptd_tracker_sync(&recorder->tracker);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read the target's processes: %m");
        return ptd_trigger_set_update(&recorder->triggers, err);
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
                r = configure_source(recorder, options, &buffer_bytes, err);
        if (r >= 0)
                r = start_tracking(recorder, options, buffer_bytes, err);
        if (r < 0)
                return r;

        /* Without it, patches are found only in processes that are alive at the snapshot. */
        if (recorder->source.driver->kind == PTD_SOURCE_INTEL_PT)
                ptd_code_watch_start(&capture->code_watch, capture->event, NULL);
        recorder->source.switch_program = ptd_crash_feed_switch_program(&capture->crashes);
        recorder->source.start_ns = ptd_clock_now(&recorder->clock);
        r = recorder->source.driver->start(&recorder->source, buffer_bytes, err);
        if (r < 0)
                return r;

        recorder->started = true;
        LIST_INSERT_HEAD(&capture->recorders, recorder, siblings);
        *ret = PTD_STEAL(recorder);
        return 0;
}

void ptd_recorder_free(ptd_recorder *recorder) {
        if (!recorder)
                return;
        if (recorder->started)
                LIST_REMOVE(recorder, siblings);

        /* First, as the others' history may need the room. */
        ptd_cgroup_watch_close(&recorder->cgroup_watch);
        ptd_trigger_set_close(&recorder->triggers);
        ptd_tracker_close(&recorder->tracker);
        /* Others may share the rings. */
        while (recorder->n_holds > 0)
                ptd_recorder_release(recorder);
        if (recorder->source.driver)
                recorder->source.driver->close(&recorder->source);

        /* Another recording's history may now be all that needs some files. */
        ptd_code_release_schedule(&recorder->capture->code_release);
        ptd_target_clear(&recorder->target);
        ptd_pids_clear(&recorder->dropped_tids);
        free(recorder->allowed_cpus);
        free(recorder->name);
        free(recorder->description);
        free(recorder);
}
