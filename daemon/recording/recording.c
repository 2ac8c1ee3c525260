#include "daemon/recording/recording.h"

static void on_trigger(PTD_UNUSED ptd_recorder *recorder, const ptd_trigger_record *trigger,
                       void *userdata) {
        ptd_recording *recording = userdata;

        recording->context->on_trigger(recording, trigger, recording->context->userdata);
}

static void on_notice(PTD_UNUSED ptd_recorder *recorder, const char *message, void *userdata) {
        const ptd_recording *recording = userdata;

        ptd_log_with(LOG_NOTICE, PTD_LOG_ABOUT(recording, RECORDING_NOTICE), "%s: %s", recording->spec.name,
                     message);
}

static ptd_target_kind kind_of(const ptd_target_spec *target) {
        if (target->all)
                return PTD_TARGET_ALL;
        if (target->pid)
                return PTD_TARGET_PROCESS;
        return target->n_tids > 0 ? PTD_TARGET_THREADS : PTD_TARGET_CGROUP;
}

static ptd_source_kind source_of(const ptd_options *options) {
        if (!options->source || ptd_streq(options->source, "auto"))
                return PTD_SOURCE_AUTO;
        return ptd_streq(options->source, "sample") ? PTD_SOURCE_SAMPLE : PTD_SOURCE_INTEL_PT;
}

bool ptd_recording_uses_pt(const ptd_recording *recording) {
        ptd_source_kind source = source_of(&recording->spec.options);
        ptd_host host;

        if (source != PTD_SOURCE_AUTO)
                return source == PTD_SOURCE_INTEL_PT;

        ptd_capture_host(recording->context->capture, &host);
        return host.has_pt;
}

static ptd_pt_options pt_options_of(const ptd_options *options) {
        return (ptd_pt_options){
                .has_psb_period = options->psb_period != PTD_UNSET,
                .has_mtc_period = options->mtc_period != PTD_UNSET,
                .psb_period = options->psb_period != PTD_UNSET ? options->psb_period : 0,
                .mtc_period = options->mtc_period != PTD_UNSET ? options->mtc_period : 0,
                .no_tsc = options->no_tsc,
                .cyc = options->cyc,
                .no_return_compression = options->no_return_compression,
        };
}

static int start_recorder(ptd_recording *recording, const char *cgroup, ptd_error *err) {
        const ptd_spec *spec = &recording->spec;
        const ptd_options *options = &spec->options;
        const ptd_recorder_options settings = {
                .name = spec->name,
                .description = spec->description,
                .target = kind_of(&spec->target),
                .cgroup = cgroup,
                .pid = (pid_t) spec->target.pid,
                .tids = spec->target.tids,
                .n_tids = spec->target.n_tids,
                .per_cpu = options->per_cpu,
                .no_cgroup_filter = options->no_cgroup_filter,
                .source = source_of(options),
                .buffer_bytes = options->buffer_bytes,
                .limit_bytes = options->limit_bytes,
                .pt = pt_options_of(options),
                .sample_period_ns = options->sample_period_ns,
                .on_crash = spec->on_crash,
                .on_exit = spec->on_exit,
                .functions = spec->functions,
                .helper = recording->context->symbol_helper,
                .n_functions = spec->n_functions,
                .function_holdoff_ns =
                        PTD_MIN(options->trigger_interval_ns / options->trigger_burst, PTD_NS_PER_SEC),
                .on_trigger = on_trigger,
                .on_notice = on_notice,
                .userdata = recording,
        };

        return ptd_recorder_start(recording->context->capture, &settings, &recording->recorder, err);
}

int ptd_recording_open(ptd_recording *recording, const char *cgroup, ptd_error *err) {
        const ptd_spec *spec = &recording->spec;
        ptd_error pause_error;
        int r;

        r = start_recorder(recording, cgroup, err);
        if (r < 0)
                return r;

        ptd_log_with(LOG_INFO, PTD_LOG_ABOUT(recording, RECORDING_STARTED), "%s: Recording %s", spec->name,
                     spec->description);
        if (recording->paused && ptd_recorder_pause(recording->recorder, &pause_error) < 0)
                ptd_log_with(LOG_WARNING, PTD_LOG_ABOUT(recording, RECORDING_NOTICE), "%s: %s", spec->name,
                             pause_error.message);
        return 0;
}

void ptd_recording_copy_done(ptd_recording *recording) {
        if (--recording->n_uncopied == 0 && recording->stopped)
                recording->context->on_unused(recording, recording->context->userdata);
}

int ptd_recording_set_paused(ptd_recording *recording, bool paused, ptd_error *err) {
        int r = 0;

        if (recording->recorder)
                r = (paused ? ptd_recorder_pause : ptd_recorder_resume)(recording->recorder, err);
        if (r >= 0)
                recording->paused = paused;
        return r;
}
