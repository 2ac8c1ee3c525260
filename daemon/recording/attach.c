#include "daemon/recording/attach.h"

#include <time.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define FIRST_RETRY_USEC (500 * PTD_USEC_PER_MSEC)
#define LAST_RETRY_USEC (60 * PTD_USEC_PER_SEC)
/* Each attempt can set off the next, as when asking about a unit makes systemd announce it. */
#define MAX_RETRIES_PER_SECOND 20

static void handle_outcome(ptd_recording *recording, int result, const ptd_error *err);
static int open_or_watch(ptd_recording *recording, ptd_error *err);

/* Waiting for a cgroup */

static void try_opening(ptd_recording *recording) {
        ptd_error err;

        handle_outcome(recording, recording->recorder ? 0 : open_or_watch(recording, &err), &err);
}

static void on_cgroup_changed(void *userdata) {
        try_opening(userdata);
}

static const char *cgroup_of(const ptd_recording *recording) {
        return recording->unit_cgroup ? recording->unit_cgroup : recording->spec.target.cgroup;
}

/* -ENOENT means that the cgroup is not there, and is being watched for; -EAGAIN that it is in the making. */
static int open_or_watch(ptd_recording *recording, ptd_error *err) {
        const char *cgroup = cgroup_of(recording);
        int r;

        r = ptd_recording_open(recording, cgroup, err);
        if (r != -ENOENT || !cgroup) {
                ptd_cgroup_watch_close(&recording->cgroup_watch);
                return r;
        }

        recording->cgroup_watch.on_change = on_cgroup_changed;
        recording->cgroup_watch.userdata = recording;
        r = ptd_capture_watch_cgroup(recording->context->capture, cgroup, &recording->cgroup_watch, err);
        if (r < 0)
                return r;
        return ptd_error_set(err, r > 0 ? -EAGAIN : -ENOENT, "Waiting for %s", recording->spec.description);
}

/* Following a unit */

/* Changes come in bursts, which the timer gathers. */
static void on_unit_changed(void *userdata) {
        const ptd_recording *recording = userdata;

        ptd_timer_start(recording->retry, 0);
}

static bool has_dead_watch(const ptd_recording *recording) {
        return recording->unit_watch && ptd_unit_watch_is_dead(recording->unit_watch);
}

/* Notes the unit's cgroup, and sees to it that its changes are heard of. */
static int adopt_unit(ptd_recording *recording, const ptd_unit *unit, ptd_error *err) {
        int r;

        if (ptd_set_string(&recording->unit_cgroup, unit->cgroup) < 0)
                return ptd_error_oom(err);
        if (recording->unit_watch)
                return 0;

        r = ptd_unit_watch_new(&recording->context->units, unit->id, on_unit_changed, recording,
                               &recording->unit_watch, err);
        /* It may have changed before the watch began. */
        if (r >= 0)
                ptd_timer_start(recording->retry, 0);
        return r;
}

static int move_to_unit(ptd_recording *recording, const ptd_unit *unit, ptd_error *err) {
        int r = adopt_unit(recording, unit, err);

        if (r < 0)
                return r;
        if (!recording->recorder)
                return open_or_watch(recording, err);

        /* A cgroup that is gone again belonged to a run that is over; systemd will announce the next. */
        r = unit->running ? ptd_recorder_retarget(recording->recorder, unit->cgroup, err) : 0;
        return r == -ENOENT ? 0 : r;
}

static void end_lookup(ptd_recording *recording) {
        ptd_lookup_cancel(PTD_STEAL(recording->lookup));
        if (PTD_EXCHANGE(recording->first_lookup, false))
                ptd_pending_end(&recording->context->pending);
}

static void on_unit_found(const ptd_unit *unit, const ptd_error *failure, void *userdata) {
        ptd_recording *recording = userdata;
        ptd_error err;

        recording->lookup = NULL;
        if (unit)
                ptd_log(LOG_DEBUG, "%s: %s is %s in %s", recording->spec.name, unit->id,
                        unit->running ? "running" : "expected", unit->cgroup);
        if (unit)
                handle_outcome(recording, move_to_unit(recording, unit, &err), &err);
        else
                handle_outcome(recording, failure->code, failure);

        if (recording->unit_changed)
                ptd_timer_start(recording->retry, 0);
        end_lookup(recording);
}

static void look_up_unit(ptd_recording *recording) {
        ptd_error err;
        int r;

        recording->unit_changed = recording->lookup;
        if (recording->lookup)
                return;

        if (has_dead_watch(recording))
                ptd_unit_watch_free(PTD_STEAL(recording->unit_watch));
        r = ptd_lookup_start(&recording->context->units, recording->spec.target.unit, on_unit_found,
                             recording, &recording->lookup, &err);
        if (r < 0)
                handle_outcome(recording, r, &err);
}

/* Trying again */

static bool is_absence(int code) {
        return code == -ENOENT || code == -EAGAIN;
}

static void handle_outcome(ptd_recording *recording, int result, const ptd_error *err) {
        if (result >= 0) {
                ptd_standby_free(PTD_STEAL(recording->standby));
                recording->obstacle = (ptd_error){ 0 };
                recording->retry_usec = 0;
                return;
        }

        if (!ptd_streq(recording->obstacle.message, err->message))
                ptd_log_with(is_absence(result) ? LOG_INFO : LOG_WARNING,
                             PTD_LOG_ABOUT(recording, RECORDING_WAITING, .error = result), "%s: %s",
                             recording->spec.name, err->message);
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

static int on_retry(sd_event_source *timer, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_recording *recording = userdata;

        if (!ptd_ratelimit_allows(&recording->retries, MAX_RETRIES_PER_SECOND, PTD_NS_PER_SEC,
                                  ptd_now_ns(CLOCK_MONOTONIC)))
                ptd_timer_start(timer, FIRST_RETRY_USEC);
        else if (recording->spec.target.unit)
                look_up_unit(recording);
        else
                try_opening(recording);
        return 0;
}

static void begin_with_lookup(ptd_recording *recording) {
        ptd_error_format(&recording->obstacle, -ENOENT, "Asking systemd about %s",
                         recording->spec.target.unit);
        look_up_unit(recording);

        recording->first_lookup = recording->lookup;
        if (recording->first_lookup)
                ptd_pending_begin(&recording->context->pending);
}

static int begin_now(ptd_recording *recording, const ptd_unit *unit, ptd_error *err) {
        int r = unit ? ptd_unit_require_running(unit, err) : 0;

        if (r >= 0 && unit)
                r = adopt_unit(recording, unit, err);
        return r < 0 ? r : ptd_recording_open(recording, cgroup_of(recording), err);
}

int ptd_attach_begin(ptd_recording *recording, ptd_start_mode mode, const ptd_unit *unit, ptd_error *err) {
        int r;

        r = ptd_timer_new(recording->context->event, CLOCK_MONOTONIC, on_retry, recording,
                          &recording->retry);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot make a timer: %m");

        if (mode != PTD_START_NOW && (recording->spec.on_crash || recording->spec.on_exit)) {
                recording->standby =
                        ptd_standby_new(recording->context->capture, ptd_recording_uses_pt(recording));
                if (!recording->standby)
                        return ptd_error_oom(err);
        }
        if (recording->spec.target.unit && !unit) {
                begin_with_lookup(recording);
                return 0;
        }
        if (mode == PTD_START_NOW)
                return begin_now(recording, unit, err);

        r = unit ? move_to_unit(recording, unit, err) : open_or_watch(recording, err);
        if (r < 0 && !is_absence(r) && mode != PTD_START_STANDING)
                return r;

        handle_outcome(recording, r, err);
        return 0;
}

void ptd_attach_end(ptd_recording *recording) {
        end_lookup(recording);
        ptd_standby_free(PTD_STEAL(recording->standby));
        ptd_cgroup_watch_close(&recording->cgroup_watch);
        ptd_unit_watch_free(PTD_STEAL(recording->unit_watch));
        recording->retry = sd_event_source_disable_unref(recording->retry);
        free(PTD_STEAL(recording->unit_cgroup));
}

void ptd_attach_retry(ptd_recording *recording) {
        if (recording->obstacle.code < 0 && recording->obstacle.code != -ENOENT)
                ptd_timer_start(recording->retry, 0);
}

void ptd_attach_rewatch(ptd_recording *recording) {
        if (has_dead_watch(recording))
                ptd_timer_start(recording->retry, 0);
}
