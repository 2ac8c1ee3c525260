#include "daemon/recording/recording.h"

#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/base/log.h"
#include "daemon/recording/attach.h"
#include "daemon/recording/snapshot.h"
#include "daemon/recording/trigger.h"
#include "daemon/varlink/settle.h"
#include "lib/base/units.h"

ptd_recording *ptd_recording_named(const ptd_manager *manager, const char *name) {
        PTD_FOREACH_RECORDING(recording, manager)
                if (ptd_streq(recording->spec.name, name))
                        return recording;
        return NULL;
}

typedef struct name_list {
        char text[512];
} name_list;

static name_list list_names(const ptd_manager *manager) {
        name_list list = { "" };
        size_t used = 0;

        PTD_FOREACH_RECORDING(recording, manager) {
                bool full = used + PTD_NAME_MAX + sizeof(", , ...") > sizeof(list.text);

                used += snprintf(list.text + used, sizeof(list.text) - used, "%s%s", used > 0 ? ", " : "",
                                 full ? "..." : recording->spec.name);
                if (full)
                        break;
        }
        return list;
}

int ptd_recording_find(const ptd_manager *manager, const char *name, ptd_recording **ret, ptd_error *err) {
        ptd_recording *recording =
                name ? ptd_recording_named(manager, name) : TAILQ_FIRST(&manager->recordings);

        if (!recording && !name)
                return ptd_error_set(err, PTD_NO_SUCH_RECORDING,
                                     "Nothing is being recorded; use ptctl start");
        if (manager->n_recordings == 0)
                return ptd_error_set(err, PTD_NO_SUCH_RECORDING,
                                     "There is no recording named %.200s, nor any other; use ptctl start",
                                     name);
        if (!recording)
                return ptd_error_set(err, PTD_NO_SUCH_RECORDING,
                                     "There is no recording named %.200s; choose one of: %s", name,
                                     list_names(manager).text);
        if (!name && manager->n_recordings > 1)
                return ptd_error_set(err, -EINVAL,
                                     "There are several recordings; choose one with --name: %s",
                                     list_names(manager).text);

        *ret = recording;
        return 0;
}

static void on_notice(PTD_UNUSED ptd_recorder *recorder, const char *message, void *userdata) {
        const ptd_recording *recording = userdata;

        ptd_log(LOG_NOTICE, "%s: %s", recording->spec.name, message);
}

static ptd_target_kind kind_of(const ptd_target *target) {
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

        ptd_capture_host(recording->manager->capture, &host);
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

static int start_recorder(ptd_recording *recording, const char *cgroup,
                          const ptd_function_location *functions, ptd_error *err) {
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
                .functions = functions,
                .n_functions = spec->n_locations,
                .function_holdoff_ns =
                        PTD_MIN(options->trigger_interval_ns / options->trigger_burst, PTD_NS_PER_SEC),
                .on_trigger = ptd_trigger_on_event,
                .on_notice = on_notice,
                .userdata = recording,
        };

        return ptd_recorder_start(recording->manager->capture, &settings, &recording->recorder, err);
}

int ptd_recording_open(ptd_recording *recording, const char *cgroup, ptd_error *err) {
        const ptd_spec *spec = &recording->spec;
        PTD_AUTO(ptd_freep)
        ptd_function_location *functions = calloc(spec->n_locations + 1, sizeof(*functions));
        ptd_error pause_error;
        int r;

        if (!functions)
                return ptd_error_oom(err);

        for (size_t i = 0; i < spec->n_locations; i++) {
                const ptd_location *at = &spec->locations[i];

                functions[i] = (ptd_function_location){ .name = at->function,
                                                        .path = at->path,
                                                        .build_id = at->build_id,
                                                        .offset = at->offset };
        }

        r = start_recorder(recording, cgroup, functions, err);
        if (r < 0)
                return r;

        ptd_log(LOG_INFO, "%s: Recording %s", spec->name, spec->description);
        if (recording->paused && ptd_recorder_pause(recording->recorder, &pause_error) < 0)
                ptd_log(LOG_WARNING, "%s: %s", spec->name, pause_error.message);
        return 0;
}

static void recording_free(ptd_recording *recording) {
        ptd_follow_end(recording);
        ptd_recorder_freep(&recording->recorder);
        ptd_spec_clear(&recording->spec);
        free(recording->triggers);
        free(recording);
}
PTD_DEFINE_CLEANUP(ptd_recording, recording_free)

int ptd_recording_start(ptd_manager *manager, ptd_spec *spec, ptd_start_mode mode, const ptd_unit *unit,
                        ptd_recording **ret, ptd_error *err) {
        PTD_AUTO(recording_freep) ptd_recording *recording = NULL;
        const ptd_recording *namesake = ptd_recording_named(manager, spec->name);
        int r;

        if (namesake)
                return ptd_error_set(
                        err, -EEXIST,
                        "A recording named %s already exists, of %s; stop it, or choose another --name",
                        spec->name, namesake->spec.description);
        if (manager->n_recordings >= PTD_MAX_RECORDINGS)
                return ptd_error_set(err, PTD_LIMIT_EXCEEDED,
                                     "There may be at most %d recordings; stop one first",
                                     PTD_MAX_RECORDINGS);

        recording = malloc(sizeof(*recording));
        if (!recording)
                return ptd_error_oom(err);

        *recording = (ptd_recording){
                .manager = manager,
                .spec = PTD_EXCHANGE(*spec, PTD_SPEC_INIT),
                .standing = mode == PTD_START_STANDING,
                .start_time = ptd_now_ns(CLOCK_REALTIME) / PTD_NS_PER_SEC,
        };
        if (ptd_triggers_init(recording) < 0)
                return ptd_error_oom(err);

        r = ptd_follow_begin(recording, mode, unit, err);
        if (r < 0)
                return r;

        TAILQ_INSERT_TAIL(&manager->recordings, recording, link);
        manager->n_recordings++;
        if (ret)
                *ret = recording;
        PTD_STEAL(recording);
        return 0;
}

static void retire(ptd_recording *recording) {
        ptd_manager *manager = recording->manager;
        ptd_recorder_status status;

        ptd_snapshots_forget_recording(manager, recording);
        if (recording->recorder && ptd_recorder_status_get(recording->recorder, &status) >= 0) {
                manager->counters.lost_records += status.lost_records;
                free(status.buffers);
        }

        ptd_log(LOG_INFO, "%s: Stopped", recording->spec.name);
        recording_free(recording);
        ptd_retry_recordings(manager);
}

void ptd_recording_stop(ptd_recording *recording) {
        ptd_manager *manager = recording->manager;

        TAILQ_REMOVE(&manager->recordings, recording, link);
        manager->n_recordings--;
        if (recording->n_uncopied == 0) {
                retire(recording);
                return;
        }

        recording->stopped = true;
        ptd_change_begin(manager);
        ptd_follow_end(recording);
}

void ptd_recording_copy_done(ptd_recording *recording) {
        ptd_manager *manager = recording->manager;

        if (--recording->n_uncopied > 0 || !recording->stopped)
                return;

        retire(recording);
        ptd_change_end(manager);
}

int ptd_recording_set_paused(ptd_recording *recording, bool paused, ptd_error *err) {
        int r = 0;

        if (recording->recorder)
                r = (paused ? ptd_recorder_pause : ptd_recorder_resume)(recording->recorder, err);
        if (r >= 0)
                recording->paused = paused;
        return r;
}
