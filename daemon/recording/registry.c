#include "daemon/recording/registry.h"

#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/config/configuration.h"
#include "daemon/recording/attach.h"
#include "daemon/recording/trigger.h"
#include "lib/base/units.h"

ptd_recording *ptd_recording_named(const ptd_registry *registry, const char *name) {
        PTD_FOREACH_RECORDING(recording, registry)
                if (ptd_streq(recording->spec.name, name))
                        return recording;
        return NULL;
}

typedef struct name_list {
        char text[512];
} name_list;

static name_list list_names(const ptd_registry *registry) {
        name_list list = { "" };
        size_t used = 0;

        PTD_FOREACH_RECORDING(recording, registry) {
                bool full = used + PTD_NAME_MAX + sizeof(", , ...") > sizeof(list.text);

                used += snprintf(list.text + used, sizeof(list.text) - used, "%s%s", used > 0 ? ", " : "",
                                 full ? "..." : recording->spec.name);
                if (full)
                        break;
        }
        return list;
}

int ptd_recording_find(const ptd_registry *registry, const char *name, ptd_recording **ret, ptd_error *err) {
        ptd_recording *recording =
                name ? ptd_recording_named(registry, name) : TAILQ_FIRST(&registry->recordings);

        if (!recording && !name)
                return ptd_error_set(err, PTD_NO_SUCH_RECORDING,
                                     "Nothing is being recorded; use ptctl start");
        if (registry->n_recordings == 0)
                return ptd_error_set(err, PTD_NO_SUCH_RECORDING,
                                     "There is no recording named %.200s, nor any other; use ptctl start",
                                     name);
        if (!recording)
                return ptd_error_set(err, PTD_NO_SUCH_RECORDING,
                                     "There is no recording named %.200s; choose one of: %s", name,
                                     list_names(registry).text);
        if (!name && registry->n_recordings > 1)
                return ptd_error_set(err, -EINVAL,
                                     "There are several recordings; choose one with --name: %s",
                                     list_names(registry).text);

        *ret = recording;
        return 0;
}

static void recording_free(ptd_recording *recording) {
        ptd_attach_end(recording);
        ptd_recorder_freep(&recording->recorder);
        ptd_spec_clear(&recording->spec);
        free(recording->triggers);
        free(recording);
}
PTD_DEFINE_CLEANUP(ptd_recording, recording_free)

int ptd_recording_start(ptd_registry *registry, ptd_spec *spec, ptd_start_mode mode, const ptd_unit *unit,
                        ptd_recording **ret, ptd_error *err) {
        PTD_AUTO(recording_freep) ptd_recording *recording = NULL;
        const ptd_recording *namesake = ptd_recording_named(registry, spec->name);
        int r;

        if (namesake)
                return ptd_error_set(
                        err, -EEXIST,
                        "A recording named %s already exists, of %s; stop it, or choose another --name",
                        spec->name, namesake->spec.description);
        if (registry->n_recordings >= PTD_MAX_RECORDINGS)
                return ptd_error_set(err, PTD_LIMIT_EXCEEDED,
                                     "There may be at most %d recordings; stop one first",
                                     PTD_MAX_RECORDINGS);

        recording = malloc(sizeof(*recording));
        if (!recording)
                return ptd_error_oom(err);

        *recording = (ptd_recording){
                .context = &registry->context,
                .spec = PTD_EXCHANGE(*spec, PTD_SPEC_INIT),
                .standing = mode == PTD_START_STANDING,
                .start_time = ptd_now_ns(CLOCK_REALTIME) / PTD_NS_PER_SEC,
        };
        if (ptd_triggers_init(recording) < 0)
                return ptd_error_oom(err);

        r = ptd_attach_begin(recording, mode, unit, err);
        if (r < 0)
                return r;

        TAILQ_INSERT_TAIL(&registry->recordings, recording, link);
        registry->n_recordings++;
        if (ret)
                *ret = recording;
        PTD_STEAL(recording);
        return 0;
}

static void retire(ptd_registry *registry, ptd_recording *recording) {
        ptd_recorder_status status;

        ptd_snapshots_forget_recording(&registry->snapshots, recording);
        if (recording->recorder && ptd_recorder_status_get(recording->recorder, &status) >= 0) {
                registry->lost_records += status.lost_records;
                free(status.buffers);
        }

        ptd_log_with(LOG_INFO, PTD_LOG_ABOUT(recording, RECORDING_STOPPED), "%s: Stopped",
                     recording->spec.name);
        recording_free(recording);
        ptd_registry_retry(registry);
}

void ptd_recording_stop(ptd_registry *registry, ptd_recording *recording) {
        TAILQ_REMOVE(&registry->recordings, recording, link);
        registry->n_recordings--;
        if (recording->n_uncopied == 0) {
                retire(registry, recording);
                return;
        }

        recording->stopped = true;
        ptd_pending_begin(&registry->context.pending);
        ptd_attach_end(recording);
}

void ptd_registry_retry(ptd_registry *registry) {
        PTD_FOREACH_RECORDING(recording, registry)
                ptd_attach_retry(recording);
}

static void on_bus_lost(void *userdata) {
        ptd_registry *registry = userdata;

        PTD_FOREACH_RECORDING(recording, registry)
                ptd_attach_rewatch(recording);
}

static void on_trigger(ptd_recording *recording, const ptd_trigger_record *trigger, void *userdata) {
        ptd_registry *registry = userdata;

        ptd_trigger_fire(&registry->snapshots, recording, trigger);
}

static void on_unused(ptd_recording *recording, void *userdata) {
        ptd_registry *registry = userdata;

        retire(registry, recording);
        ptd_pending_end(&registry->context.pending);
}

int ptd_registry_init(ptd_registry *registry, sd_event *event, ptd_housekeeping *housekeeping,
                      ptd_error *err) {
        registry->context = (ptd_recording_context){
                .event = event,
                .units = { .event = event, .on_disconnect = on_bus_lost, .userdata = registry },
                .on_trigger = on_trigger,
                .on_unused = on_unused,
                .userdata = registry,
        };
        registry->snapshots = (ptd_snapshots){ .housekeeping = housekeeping,
                                               .budget = &registry->budget,
                                               .announcer.housekeeping = housekeeping };
        TAILQ_INIT(&registry->recordings);
        TAILQ_INIT(&registry->snapshots.copied);
        TAILQ_INIT(&registry->snapshots.uncopied);
        return ptd_capture_new(event, &registry->budget, &registry->context.capture, err);
}

int ptd_registry_start_threads(ptd_registry *registry) {
        int r = ptd_helper_new(registry->context.event, "ptd-summary",
                               &registry->snapshots.announcer.helper);

        return r < 0 ? r
                     : ptd_helper_new(registry->context.event, "ptd-symbols",
                                      &registry->context.symbol_helper);
}

void ptd_registry_clear(ptd_registry *registry) {
        PTD_FOREACH_RECORDING(recording, registry)
                ptd_recording_stop(registry, recording);
        ptd_helper_free(PTD_STEAL(registry->snapshots.announcer.helper));
        ptd_helper_free(PTD_STEAL(registry->context.symbol_helper));
        ptd_units_clear(&registry->context.units);
        ptd_capture_freep(&registry->context.capture);
}
