#include "daemon/recording/snapshot.h"

#include "daemon/recording/compact.h"
#include "daemon/recording/process.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* How many copies there may be, the one that is being written included. */
typedef struct copy_limits {
        size_t always;
        size_t within_budget; /* while all copies together are smaller than the budget for rings */
} copy_limits;

static const copy_limits of_triggers = { .always = 1 + 10, .within_budget = 1 + 32 };
static const copy_limits of_requests = { .always = 1, .within_budget = 8 };

struct ptd_snapshot {
        ptd_job job;
        TAILQ_ENTRY(ptd_snapshot) link;
        ptd_snapshots *snapshots;
        ptd_recording *recording; /* NULL once it is gone */
        char recording_name[PTD_NAME_MAX + 1], unit[NAME_MAX + 1];
        uint64_t signature, copy_bytes;

        /* But for the requester, the worker has these to itself while it runs. */
        ptd_snapshot_request request;
        ptd_retention retention;
        ptd_frozen *frozen;
        ptd_snapshot_result result;
};

static void advance(ptd_snapshots *snapshots);

static bool is_triggered(const ptd_snapshot *snapshot) {
        return snapshot->request.mode == PTD_SAVE_PRUNABLE;
}

static void snapshot_free(ptd_snapshot *snapshot) {
        ptd_frozen_freep(&snapshot->frozen);
        ptd_store_entry_clear(&snapshot->result.saved.entry);
        free(snapshot->request.trigger.reason);
        free(snapshot);
}
PTD_DEFINE_CLEANUP(ptd_snapshot, snapshot_free)

static int save(ptd_snapshot *snapshot) {
        const ptd_save_options options = {
                .mode = snapshot->request.mode,
                .name = snapshot->request.name[0] ? snapshot->request.name : NULL,
                .unit = snapshot->unit[0] ? snapshot->unit : NULL,
                .signature = snapshot->signature,
                .retention = snapshot->retention,
        };
        ptd_snapshot_result *result = &snapshot->result;
        ptd_bundle *bundle;
        int r;

        r = ptd_frozen_build(snapshot->frozen, &bundle, &result->error);
        if (r >= 0 && snapshot->request.compact)
                r = ptd_bundle_compact(bundle, &result->error);
        if (r < 0)
                return r;

        ptd_bundle_complete_trigger(bundle);
        return ptd_store_save(&snapshot->snapshots->housekeeping->store, bundle, &options, &result->saved,
                              &result->error);
}

static void run(ptd_job *job) {
        ptd_snapshot *snapshot = (ptd_snapshot *) job;
        int r = save(snapshot);

        /* Of a file system's errors, only these mean in the protocol what they mean here. */
        if (r == -EDQUOT)
                r = -ENOSPC;
        snapshot->result.error.code = r >= 0 ? 0 : r == -ENOSPC || r == -EEXIST ? r : -EIO;
        ptd_frozen_free(PTD_STEAL(snapshot->frozen));
}

static void count_as_suppressed(const ptd_snapshot *snapshot) {
        snapshot->snapshots->n_suppressed++;
        ptd_housekeeping_count_repeat(snapshot->snapshots->housekeeping, snapshot->recording_name,
                                      snapshot->signature);
}

static void report_failure(const ptd_snapshot *snapshot) {
        const ptd_trigger_record *trigger = &snapshot->request.trigger;
        const ptd_snapshot_result *result = &snapshot->result;
        const char *kind = ptd_trigger_kind_name(trigger->kind);

        /* The client chose a name that is taken, which says nothing about the daemon's health. */
        if (result->error.code == -EEXIST && snapshot->request.name[0])
                return;

        if (result->saved.below_floor)
                count_as_suppressed(snapshot);
        else
                snapshot->snapshots->n_failed++;
        ptd_log_with(LOG_ERR,
                     PTD_LOG_AS(SNAPSHOT_LOST, .recording = snapshot->recording_name,
                                .unit = snapshot->unit[0] ? snapshot->unit : NULL, .trigger = kind,
                                .pid = trigger->pid, .signal = trigger->signal, .error = result->error.code),
                     "%s: Lost a %s snapshot: %s", snapshot->recording_name, kind, result->error.message);
}

static void report(ptd_snapshot *snapshot) {
        ptd_snapshots *snapshots = snapshot->snapshots;
        bool failed = snapshot->result.error.code < 0;

        if (failed)
                report_failure(snapshot);
        else
                snapshots->n_written++;
        if (!failed && snapshot->recording)
                snapshot->recording->n_snapshots++;
        if (!failed && snapshot->request.mode == PTD_SAVE_KEPT)
                ptd_announce_requested(&snapshots->announcer, &snapshot->result.saved.entry);

        snapshots->on_done(&snapshot->request, &snapshot->result, snapshots->userdata);
        if (!failed && is_triggered(snapshot))
                ptd_announce_triggered(&snapshots->announcer, &snapshot->result.saved.entry);
}

static void finish(ptd_job *job) {
        PTD_AUTO(snapshot_freep) ptd_snapshot *snapshot = (ptd_snapshot *) job;
        ptd_snapshots *snapshots = snapshot->snapshots;

        TAILQ_REMOVE(&snapshots->copied, snapshot, link);
        snapshots->housekeeping->n_pruned += snapshot->result.saved.n_pruned;
        report(snapshot);
        if (is_triggered(snapshot))
                ptd_housekeeping_prune_soon(snapshots->housekeeping);
        advance(snapshots);
}

/* Takes the snapshot over. */
static void copy_rings(ptd_snapshot *snapshot, const ptd_trigger_record *trigger) {
        ptd_snapshots *snapshots = snapshot->snapshots;
        ptd_recorder *recorder = snapshot->recording->recorder;
        int r = ptd_recorder_freeze(recorder, trigger, &snapshot->frozen, &snapshot->result.error);
        ptd_recorder_status status;

        if (is_triggered(snapshot))
                ptd_recorder_release(recorder);
        if (r < 0) {
                report(snapshot);
                snapshot_free(snapshot);
                return;
        }

        snapshot->copy_bytes = snapshots->budget->used_bytes;
        if (ptd_recorder_status_get(recorder, &status) >= 0) {
                snapshot->result.freeze_ns = snapshots->last_freeze_ns = status.standstill_ns;
                snapshot->copy_bytes = status.charged_bytes;
                free(status.buffers);
                ptd_log(LOG_DEBUG, "%s: The rings stood still for %s", snapshot->recording_name,
                        ptd_format_duration(status.standstill_ns).text);
        }

        snapshot->retention = snapshots->housekeeping->retention;
        TAILQ_INSERT_TAIL(&snapshots->copied, snapshot, link);
        ptd_worker_submit(snapshots->housekeeping->worker, &snapshot->job);
}

static bool has_room(const ptd_snapshots *snapshots, bool for_trigger) {
        const copy_limits *limits = for_trigger ? &of_triggers : &of_requests;
        const ptd_snapshot *snapshot;
        uint64_t bytes = 0;
        size_t count = 0;

        TAILQ_FOREACH(snapshot, &snapshots->copied, link) {
                count += is_triggered(snapshot) == for_trigger;
                bytes += snapshot->copy_bytes;
        }
        return count < limits->always ||
               (count < limits->within_budget && bytes < snapshots->budget->limit_bytes);
}

static void advance(ptd_snapshots *snapshots) {
        ptd_snapshot *snapshot;

        while ((snapshot = TAILQ_FIRST(&snapshots->uncopied)) && has_room(snapshots, false)) {
                ptd_recording *recording = snapshot->recording;

                TAILQ_REMOVE(&snapshots->uncopied, snapshot, link);
                copy_rings(snapshot, &snapshot->request.trigger);
                ptd_recording_copy_done(recording);
        }
}

static const ptd_snapshot *first_like(const ptd_snapshots *snapshots, const char *recording,
                                      uint64_t signature) {
        const ptd_snapshot *snapshot;

        TAILQ_FOREACH(snapshot, &snapshots->copied, link)
                if (is_triggered(snapshot) && snapshot->signature == signature &&
                    ptd_streq(snapshot->recording_name, recording))
                        break;
        return snapshot;
}

bool ptd_snapshots_make_room(ptd_snapshots *snapshots, const ptd_recording *recording, uint64_t signature) {
        ptd_snapshot *snapshot, *repeat = NULL;

        if (has_room(snapshots, true))
                return true;
        if (first_like(snapshots, recording->spec.name, signature))
                return false;

        TAILQ_FOREACH(snapshot, &snapshots->copied, link)
                if (is_triggered(snapshot) &&
                    first_like(snapshots, snapshot->recording_name, snapshot->signature) != snapshot)
                        repeat = snapshot;
        if (!repeat || !ptd_worker_withdraw(snapshots->housekeeping->worker, &repeat->job))
                return false;

        TAILQ_REMOVE(&snapshots->copied, repeat, link);
        count_as_suppressed(repeat);
        snapshot_free(repeat);
        return true;
}

/* A cgroup that systemd made is named after its unit. */
static void name_unit(const ptd_target_spec *target, char unit[NAME_MAX + 1]) {
        const char *leaf = target->cgroup ? basename(target->cgroup) : "",
                   *suffix = strrchr(leaf, '.') ?: "";

        if (target->unit || ptd_streq(suffix, ".service") || ptd_streq(suffix, ".scope"))
                snprintf(unit, NAME_MAX + 1, "%s", target->unit ?: leaf);
}

/* Of the trigger, it keeps what a client can give. */
static ptd_snapshot *snapshot_new(ptd_snapshots *snapshots, ptd_recording *recording,
                                  const ptd_snapshot_request *request) {
        PTD_AUTO(snapshot_freep) ptd_snapshot *snapshot = malloc(sizeof(*snapshot));
        const ptd_trigger_record *trigger = &request->trigger;

        if (!snapshot)
                return NULL;

        *snapshot = (ptd_snapshot){
                .job = { .run = run, .finish = finish },
                .snapshots = snapshots,
                .recording = recording,
                .request = *request,
        };
        snprintf(snapshot->recording_name, sizeof(snapshot->recording_name), "%s", recording->spec.name);
        name_unit(&recording->spec.target, snapshot->unit);
        snapshot->request.trigger = (ptd_trigger_record){ .kind = trigger->kind,
                                                          .pid = trigger->pid,
                                                          .signal = trigger->signal };
        return ptd_set_string(&snapshot->request.trigger.reason, trigger->reason) < 0 ? NULL
                                                                                      : PTD_STEAL(snapshot);
}

void ptd_snapshot_triggered(ptd_snapshots *snapshots, ptd_recording *recording,
                            const ptd_trigger_record *trigger, uint64_t signature) {
        ptd_snapshot *snapshot =
                snapshot_new(snapshots, recording,
                             &(ptd_snapshot_request){ .trigger = *trigger, .mode = PTD_SAVE_PRUNABLE });
        const char *kind = ptd_trigger_kind_name(trigger->kind);

        if (snapshot) {
                snapshot->signature = signature;
                copy_rings(snapshot, trigger);
                return;
        }

        ptd_recorder_release(recording->recorder);
        snapshots->n_failed++;
        ptd_log_with(LOG_ERR, PTD_LOG_ABOUT(recording, SNAPSHOT_LOST, .trigger = kind, .error = -ENOMEM),
                     "%s: Lost a %s snapshot: Out of memory", recording->spec.name, kind);
}

int ptd_snapshot_requested(ptd_snapshots *snapshots, ptd_recording *recording,
                           const ptd_snapshot_request *request, ptd_error *err) {
        ptd_snapshot *snapshot;

        if (!recording->recorder)
                return ptd_error_set(err, -ENOENT, "%s has recorded nothing yet: %s", recording->spec.name,
                                     recording->obstacle.message);

        snapshot = snapshot_new(snapshots, recording, request);
        if (!snapshot)
                return ptd_error_oom(err);

        recording->n_uncopied++;
        TAILQ_INSERT_TAIL(&snapshots->uncopied, snapshot, link);
        advance(snapshots);
        return 0;
}

void ptd_snapshots_forget_recording(ptd_snapshots *snapshots, const ptd_recording *recording) {
        ptd_snapshot *snapshot;

        TAILQ_FOREACH(snapshot, &snapshots->copied, link)
                if (snapshot->recording == recording)
                        snapshot->recording = NULL;
}

void ptd_snapshots_forget_requester(ptd_snapshots *snapshots, const void *requester) {
        ptd_snapshot *snapshot;

        TAILQ_FOREACH(snapshot, &snapshots->copied, link)
                if (snapshot->request.requester == requester)
                        snapshot->request.requester = NULL;

        TAILQ_FOREACH(snapshot, &snapshots->uncopied, link)
                if (snapshot->request.requester == requester)
                        break;
        if (!snapshot)
                return;

        /* One that has not begun is dropped, so that clients that come and go cannot pile up work. */
        TAILQ_REMOVE(&snapshots->uncopied, snapshot, link);
        ptd_recording_copy_done(snapshot->recording);
        snapshot_free(snapshot);
}
