#include "daemon/recording/snapshot.h"

#include "daemon/recording/compact.h"
#include "daemon/recording/process.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define MAX_WAITING_TRIGGERS 32

struct ptd_snapshot {
        ptd_job job;
        TAILQ_ENTRY(ptd_snapshot) link;
        ptd_snapshots *snapshots;
        ptd_recording *recording; /* NULL once it is gone */

        /* But for the requester, the worker has these to itself while it runs. */
        ptd_snapshot_request request;
        ptd_retention retention;
        ptd_frozen *frozen;

        ptd_snapshot_result result;
        bool below_floor;
        ptd_prune_result pruned;
};

static void advance(ptd_snapshots *snapshots);

static bool is_triggered(const ptd_snapshot *snapshot) {
        return snapshot->request.mode == PTD_SAVE_PRUNABLE;
}

static void snapshot_free(ptd_snapshot *snapshot) {
        ptd_frozen_freep(&snapshot->frozen);
        ptd_store_entry_clear(&snapshot->result.entry);
        free(snapshot->request.trigger.reason);
        free(snapshot);
}
PTD_DEFINE_CLEANUP(ptd_snapshot, snapshot_free)

/* Modules are left out, since the pool usually has them. */
static uint64_t ring_bytes(const ptd_bundle *bundle) {
        uint64_t bytes = 0;

        PTD_FOREACH(cpu, bundle->cpus, bundle->n_cpus)
                bytes += cpu->stream.packets.size + cpu->samples.size + cpu->switches.size;
        PTD_FOREACH(process, bundle->processes, bundle->n_processes)
                PTD_FOREACH(task, process->tasks, process->n_tasks)
                        bytes += task->stream.packets.size;
        return bytes;
}

static int make_room(ptd_snapshot *snapshot, uint64_t bytes) {
        const ptd_store *store = &snapshot->snapshots->housekeeping->store;

        if (!ptd_store_has_room(store, &snapshot->retention, bytes))
                ptd_store_prune(store, &snapshot->retention, bytes, &snapshot->pruned);
        if (ptd_store_has_room(store, &snapshot->retention, bytes))
                return 0;

        snapshot->below_floor = true;
        return ptd_error_set(&snapshot->result.error, -ENOSPC,
                             "It would leave less than %s free in %s; make room, or lower keep-free",
                             ptd_format_size(snapshot->retention.keep_free_bytes).text, store->path);
}

static int save(ptd_snapshot *snapshot) {
        ptd_bundle *bundle;
        int r;

        r = ptd_frozen_build(snapshot->frozen, &bundle, &snapshot->result.error);
        if (r >= 0 && snapshot->request.compact)
                r = ptd_bundle_compact(bundle, &snapshot->result.error);
        if (r >= 0 && is_triggered(snapshot))
                r = make_room(snapshot, ring_bytes(bundle));
        if (r < 0)
                return r;

        ptd_bundle_complete_trigger(bundle);
        return ptd_store_save(&snapshot->snapshots->housekeeping->store, bundle,
                              snapshot->request.name[0] ? snapshot->request.name : NULL,
                              snapshot->request.mode, &snapshot->result.entry, &snapshot->result.error);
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

static void report(const ptd_snapshot *snapshot) {
        const ptd_trigger_record *trigger = &snapshot->request.trigger;
        const ptd_snapshot_result *result = &snapshot->result;
        ptd_snapshots *snapshots = snapshot->snapshots;
        ptd_recording *recording = snapshot->recording;
        ptd_log_fields fields = {
                .recording = recording ? recording->spec.name : NULL,
                .unit = recording ? recording->spec.target.unit : NULL,
                .trigger = ptd_trigger_kind_name(trigger->kind),
                .pid = trigger->pid,
                .signal = trigger->signal,
                .error = result->error.code,
        };

        if (result->error.code < 0) {
                ++*(snapshot->below_floor ? &snapshots->n_suppressed : &snapshots->n_failed);
                fields.kind = PTD_LOG_SNAPSHOT_LOST;
                ptd_log_with(LOG_ERR, &fields, "%s: Lost a %s snapshot: %s",
                             fields.recording ?: "A stopped recording", fields.trigger,
                             result->error.message);
        } else {
                snapshots->n_written++;
                if (recording)
                        recording->n_snapshots++;
                fields.kind = PTD_LOG_BUNDLE_WRITTEN;
                fields.directory = snapshots->housekeeping->store.path;
                fields.bundle = result->entry.name;
                if (snapshot->request.mode != PTD_SAVE_TEMPORARY)
                        ptd_log_with(is_triggered(snapshot) ? LOG_NOTICE : LOG_INFO, &fields,
                                     "Wrote %s/%s (%s%s%s)", fields.directory, fields.bundle, fields.trigger,
                                     trigger->reason ? ": " : "", trigger->reason ?: "");
        }
        snapshots->on_done(&snapshot->request, result, snapshots->userdata);
}

static void finish(ptd_job *job) {
        PTD_AUTO(snapshot_freep) ptd_snapshot *snapshot = (ptd_snapshot *) job;
        ptd_snapshots *snapshots = snapshot->snapshots;

        snapshots->housekeeping->n_pruned += snapshot->pruned.removed;
        report(snapshot);

        /* Rings may be standing still for the next one. */
        snapshots->writing = NULL;
        advance(snapshots);

        if (is_triggered(snapshot))
                ptd_housekeeping_prune_soon(snapshots->housekeeping);
}

static int freeze(ptd_snapshot *snapshot) {
        ptd_recorder *recorder = snapshot->recording->recorder;
        ptd_recorder_status status;
        int r;

        r = ptd_recorder_freeze(recorder, &snapshot->request.trigger, &snapshot->frozen,
                                &snapshot->result.error);
        if (is_triggered(snapshot))
                ptd_recorder_release(recorder);
        if (r < 0)
                return r;

        if (ptd_recorder_status_get(recorder, &status) >= 0) {
                snapshot->result.freeze_ns = snapshot->snapshots->last_freeze_ns = status.standstill_ns;
                free(status.buffers);
                ptd_log(LOG_DEBUG, "%s: The rings stood still for %s", snapshot->recording->spec.name,
                        ptd_format_duration(status.standstill_ns).text);
        }
        return 0;
}

static void begin_writing(ptd_snapshot *snapshot) {
        ptd_snapshots *snapshots = snapshot->snapshots;

        if (freeze(snapshot) < 0) {
                report(snapshot);
                snapshot_free(snapshot);
                return;
        }

        snapshot->retention = snapshots->housekeeping->retention;
        snapshots->writing = snapshot;
        ptd_worker_submit(snapshots->housekeeping->worker, &snapshot->job);
}

static void advance(ptd_snapshots *snapshots) {
        ptd_snapshot *snapshot;

        while (!snapshots->writing && (snapshot = TAILQ_FIRST(&snapshots->waiting))) {
                ptd_recording *recording = snapshot->recording;

                TAILQ_REMOVE(&snapshots->waiting, snapshot, link);
                begin_writing(snapshot);
                ptd_recording_copy_done(recording);
        }
}

/* Triggers go before requests, since their rings stand still while they wait. */
static void enqueue(ptd_snapshot *snapshot) {
        ptd_snapshots *snapshots = snapshot->snapshots;
        ptd_snapshot *later = NULL;

        if (is_triggered(snapshot))
                TAILQ_FOREACH(later, &snapshots->waiting, link)
                        if (!is_triggered(later))
                                break;

        snapshot->recording->n_uncopied++;
        if (later)
                TAILQ_INSERT_BEFORE(later, snapshot, link);
        else
                TAILQ_INSERT_TAIL(&snapshots->waiting, snapshot, link);
        advance(snapshots);
}

static int submit(ptd_snapshots *snapshots, ptd_recording *recording, const ptd_snapshot_request *request) {
        ptd_snapshot *snapshot = malloc(sizeof(*snapshot));

        if (!snapshot)
                return -ENOMEM;

        *snapshot = (ptd_snapshot){
                .job = { .run = run, .finish = finish },
                .snapshots = snapshots,
                .recording = recording,
                .request = *request,
        };
        snapshot->request.trigger.reason = NULL;
        if (ptd_set_string(&snapshot->request.trigger.reason, request->trigger.reason) < 0) {
                free(snapshot);
                return -ENOMEM;
        }

        enqueue(snapshot);
        return 0;
}

void ptd_snapshot_triggered(ptd_snapshots *snapshots, ptd_recording *recording,
                            const ptd_trigger_record *trigger) {
        const char *kind = ptd_trigger_kind_name(trigger->kind);

        if (submit(snapshots, recording,
                   &(ptd_snapshot_request){ .trigger = *trigger, .mode = PTD_SAVE_PRUNABLE }) >= 0)
                return;

        ptd_recorder_release(recording->recorder);
        snapshots->n_failed++;
        ptd_log_with(LOG_ERR, PTD_LOG_ABOUT(recording, SNAPSHOT_LOST, .trigger = kind, .error = -ENOMEM),
                     "%s: Lost a %s snapshot: Out of memory", recording->spec.name, kind);
}

int ptd_snapshot_requested(ptd_snapshots *snapshots, ptd_recording *recording,
                           const ptd_snapshot_request *request, ptd_error *err) {
        if (!recording->recorder)
                return ptd_error_set(err, -ENOENT, "%s has recorded nothing yet: %s", recording->spec.name,
                                     recording->obstacle.message);
        return submit(snapshots, recording, request) < 0 ? ptd_error_oom(err) : 0;
}

bool ptd_snapshots_are_backed_up(const ptd_snapshots *snapshots) {
        const ptd_snapshot *snapshot;
        size_t count = 0;

        TAILQ_FOREACH(snapshot, &snapshots->waiting, link)
                count += is_triggered(snapshot);
        return count >= MAX_WAITING_TRIGGERS;
}

void ptd_snapshots_forget_recording(ptd_snapshots *snapshots, const ptd_recording *recording) {
        if (snapshots->writing && snapshots->writing->recording == recording)
                snapshots->writing->recording = NULL;
}

void ptd_snapshots_forget_requester(ptd_snapshots *snapshots, const void *requester) {
        ptd_snapshot *snapshot;

        if (snapshots->writing && snapshots->writing->request.requester == requester)
                snapshots->writing->request.requester = NULL;

        TAILQ_FOREACH(snapshot, &snapshots->waiting, link)
                if (snapshot->request.requester == requester)
                        break;
        if (!snapshot)
                return;

        /* One that has not begun is dropped, so that clients that come and go cannot pile up work. */
        TAILQ_REMOVE(&snapshots->waiting, snapshot, link);
        ptd_recording_copy_done(snapshot->recording);
        snapshot_free(snapshot);
}
