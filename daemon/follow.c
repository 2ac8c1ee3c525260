/* Getting a recording onto its target, and keeping it on its unit.
 *
 * A recorder follows a cgroup that is removed and made again. What is left for this file is a cgroup that
 * does not exist yet, a unit whose cgroup changes, and obstacles that may pass. The first costs no polling:
 * the cgroup's parent is watched, so recording begins before the unit's first process does much. */
#include <sys/inotify.h>

#include "daemon/log.h"
#include "daemon/recording.h"
#include "daemon/timer.h"

#define FIRST_RETRY_USEC (500 * PTD_USEC_PER_MSEC)
#define LAST_RETRY_USEC (60 * PTD_USEC_PER_SEC)

static void try_again(ptd_recording *recording, bool ask_systemd);

static int on_unit_changed(PTD_UNUSED sd_bus_message *message, void *userdata,
                           PTD_UNUSED sd_bus_error *error) {
        const ptd_recording *recording = userdata;

        /* Changes come in bursts, and the slot should not be replaced from inside its own handler. */
        ptd_timer_start(recording->retry, 0);
        return 0;
}

static int on_directory_made(PTD_UNUSED sd_event_source *source,
                             PTD_UNUSED const struct inotify_event *event, void *userdata) {
        try_again(userdata, false);
        return 0;
}

static int on_retry(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        try_again(userdata, true);
        return 0;
}

static bool is_watching_unit(const ptd_recording *recording) {
        return recording->unit_watch && sd_bus_is_open(sd_bus_slot_get_bus(recording->unit_watch)) > 0;
}

/* Learns the unit's cgroup. Returns 1 if the unit is running. */
static int look_up_unit(ptd_recording *recording, bool must_run, ptd_error *err) {
        PTD_AUTO(ptd_unit_clear) ptd_unit unit = { 0 };
        ptd_units *units = &recording->manager->units;
        int r;

        r = ptd_units_find(units, recording->spec.target.unit, &unit, err);
        if (r >= 0 && must_run)
                r = ptd_unit_require_running(&unit, err);
        if (r < 0)
                return r;

        if (!is_watching_unit(recording)) {
                recording->unit_watch = sd_bus_slot_unref(recording->unit_watch);
                r = ptd_units_watch(units, unit.id, on_unit_changed, recording, &recording->unit_watch, err);
                if (r < 0)
                        return r;

                /* It may have changed before the watch began. */
                if (!unit.running)
                        ptd_timer_start(recording->retry, 0);
        }

        free(recording->unit_cgroup);
        recording->unit_cgroup = PTD_STEAL(unit.cgroup);
        return unit.running;
}

/* Watches the deepest directory that exists on the way to the cgroup. Returns 1 if the next one on the way
 * has been made meanwhile. */
static int watch_for_cgroup(ptd_recording *recording, const char *cgroup, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = NULL;
        sd_event_source *watch;
        char *slash;
        int r;

        r = ptd_capture_cgroup_directory(recording->manager->capture, cgroup, &path, err);
        if (r < 0)
                return r;

        do {
                slash = strrchr(path, '/');
                if (!slash)
                        return ptd_error_set(err, -EOPNOTSUPP, "Cannot wait for %s; mount cgroup2", cgroup);
                *slash = '\0';
                r = sd_event_add_inotify(recording->manager->event, &watch, path,
                                         IN_CREATE | IN_DELETE_SELF | IN_ONLYDIR, on_directory_made,
                                         recording);
        } while (r == -ENOENT);
        if (r < 0)
                return ptd_error_set(err, -EIO, "Cannot watch %s: %s", path, strerror(-r));

        sd_event_source_disable_unref(recording->directory_watch);
        recording->directory_watch = watch;

        *slash = '/';
        return access(path, F_OK) == 0;
}

static const char *cgroup_of(const ptd_recording *recording) {
        return recording->unit_cgroup ? recording->unit_cgroup : recording->spec.target.cgroup;
}

/* -ENOENT means that the cgroup is not there, and is being watched for. */
static int open_or_watch(ptd_recording *recording, ptd_error *err) {
        const char *cgroup = cgroup_of(recording);
        int r;

        r = ptd_recording_open(recording, cgroup, err);
        if (r != -ENOENT || !cgroup) {
                recording->directory_watch = sd_event_source_disable_unref(recording->directory_watch);
                return r;
        }

        r = watch_for_cgroup(recording, cgroup, err);
        if (r < 0)
                return r;
        if (r > 0)
                return ptd_error_set(err, -EAGAIN, "Waiting for %s", recording->spec.description);
        return ptd_error_set(err, -ENOENT, "Waiting for %s", recording->spec.description);
}

static int attempt(ptd_recording *recording, bool ask_systemd, ptd_error *err) {
        int running = false, r;

        if (recording->spec.target.unit && (ask_systemd || !recording->unit_cgroup)) {
                running = look_up_unit(recording, false, err);
                if (running < 0)
                        return running;
        }
        if (!recording->recorder)
                return open_or_watch(recording, err);

        /* A cgroup that is gone again belonged to a run that is over; systemd will announce the next. */
        r = running ? ptd_recorder_retarget(recording->recorder, recording->unit_cgroup, err) : 0;
        return r == -ENOENT ? 0 : r;
}

static bool is_absence(int code) {
        return code == -ENOENT || code == -EAGAIN;
}

static void note_outcome(ptd_recording *recording, int result, const ptd_error *err) {
        if (result >= 0) {
                recording->obstacle = (ptd_error){ 0 };
                recording->retry_usec = 0;
                return;
        }

        if (!ptd_streq(recording->obstacle.message, err->message))
                ptd_log(is_absence(result) ? LOG_INFO : LOG_WARNING, "%s: %s", recording->spec.name,
                        err->message);
        recording->obstacle = *err;
        if (result == -ENOENT) {
                recording->retry_usec = 0;
                return;
        }

        /* The first retry of a cgroup that was in the making comes at once. */
        ptd_timer_start(recording->retry, result == -EAGAIN
                                                  ? recording->retry_usec
                                                  : PTD_MAX(recording->retry_usec, FIRST_RETRY_USEC));
        recording->retry_usec =
                PTD_MIN(PTD_MAX(2 * recording->retry_usec, FIRST_RETRY_USEC), LAST_RETRY_USEC);
}

static void try_again(ptd_recording *recording, bool ask_systemd) {
        ptd_error err;

        note_outcome(recording, attempt(recording, ask_systemd, &err), &err);
}

int ptd_follow_begin(ptd_recording *recording, ptd_start_mode mode, ptd_error *err) {
        int r;

        r = ptd_timer_new(recording->manager->event, CLOCK_MONOTONIC, on_retry, recording,
                          &recording->retry);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot make a timer: %m");

        if (mode == PTD_START_NOW) {
                r = recording->spec.target.unit ? look_up_unit(recording, true, err) : 0;
                return r < 0 ? r : ptd_recording_open(recording, cgroup_of(recording), err);
        }

        r = attempt(recording, true, err);
        if (r < 0 && !is_absence(r) && mode != PTD_START_STANDING)
                return r;

        note_outcome(recording, r, err);
        return 0;
}

void ptd_follow_end(ptd_recording *recording) {
        sd_bus_slot_unref(recording->unit_watch);
        sd_event_source_disable_unref(recording->directory_watch);
        sd_event_source_disable_unref(recording->retry);
        free(recording->unit_cgroup);
}

void ptd_retry_recordings(ptd_manager *manager) {
        PTD_FOREACH_RECORDING(recording, manager)
        if ((recording->obstacle.code < 0 && recording->obstacle.code != -ENOENT) ||
            (recording->unit_watch && !is_watching_unit(recording)))
                ptd_timer_start(recording->retry, 0);
}
