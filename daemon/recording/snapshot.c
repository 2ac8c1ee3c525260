#include "daemon/recording/snapshot.h"

#include "daemon/base/errors.h"
#include "daemon/base/log.h"
#include "daemon/recording/compact.h"
#include "daemon/recording/process.h"
#include "daemon/store/entry.h"
#include "daemon/store/housekeeping.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define MAX_WAITING_TRIGGERS 32

struct ptd_snapshot {
        ptd_job job;
        TAILQ_ENTRY(ptd_snapshot) link;
        ptd_manager *manager;
        ptd_recording *recording; /* NULL once it is gone */
        ptd_connection *client;   /* NULL for a trigger, and once the client has gone */

        /* The worker has these to itself while it runs. */
        ptd_trigger_record trigger;
        ptd_save_mode mode;
        char name[NAME_MAX + 1]; /* empty to have one made up */
        bool compact;
        ptd_retention retention;
        ptd_frozen *frozen;
        uint64_t freeze_ns;

        ptd_error error; /* code 0 on success */
        bool below_floor;
        ptd_store_entry entry;
        ptd_prune_result pruned;
};

static void advance(ptd_manager *manager);

static bool is_triggered(const ptd_snapshot *snapshot) {
        return snapshot->mode == PTD_SAVE_PRUNABLE;
}

static void snapshot_free(ptd_snapshot *snapshot) {
        ptd_frozen_freep(&snapshot->frozen);
        ptd_store_entry_clear(&snapshot->entry);
        free(snapshot->trigger.reason);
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
        const ptd_store *store = &snapshot->manager->store;

        if (!ptd_store_has_room(store, &snapshot->retention, bytes))
                ptd_store_prune(store, &snapshot->retention, bytes, &snapshot->pruned);
        if (ptd_store_has_room(store, &snapshot->retention, bytes))
                return 0;

        snapshot->below_floor = true;
        return ptd_error_set(&snapshot->error, -ENOSPC,
                             "It would leave less than %s free in %s; make room, or lower keep-free",
                             ptd_format_size(snapshot->retention.keep_free_bytes).text, store->path);
}

static int save(ptd_snapshot *snapshot) {
        ptd_bundle *bundle;
        int r;

        r = ptd_frozen_build(snapshot->frozen, &bundle, &snapshot->error);
        if (r >= 0 && snapshot->compact)
                r = ptd_bundle_compact(bundle, &snapshot->error);
        if (r >= 0 && is_triggered(snapshot))
                r = make_room(snapshot, ring_bytes(bundle));
        if (r < 0)
                return r;

        ptd_bundle_complete_trigger(bundle);
        return ptd_store_save(&snapshot->manager->store, bundle, snapshot->name[0] ? snapshot->name : NULL,
                              snapshot->mode, &snapshot->entry, &snapshot->error);
}

static void run(ptd_job *job) {
        ptd_snapshot *snapshot = (ptd_snapshot *) job;
        int r = save(snapshot);

        /* Of a file system's errors, only these mean in the protocol what they mean here. */
        if (r == -EDQUOT)
                r = -ENOSPC;
        snapshot->error.code = r >= 0 ? 0 : r == -ENOSPC || r == -EEXIST ? r : -EIO;
        ptd_frozen_free(PTD_STEAL(snapshot->frozen));
}

static void report_failure(const ptd_snapshot *snapshot) {
        ptd_counters *counters = &snapshot->manager->counters;

        if (snapshot->below_floor)
                counters->suppressed_triggers++;
        else
                counters->failed_snapshots++;

        ptd_log(LOG_ERR, "%s: Lost a %s snapshot: %s",
                snapshot->recording ? snapshot->recording->spec.name : "A stopped recording",
                ptd_trigger_kind_name(snapshot->trigger.kind), snapshot->error.message);
        ptd_reply_error(snapshot->client, &snapshot->error);
}

static void announce(const ptd_snapshot *snapshot) {
        ptd_manager *manager = snapshot->manager;
        ptd_connection *watcher;

        ptd_log(is_triggered(snapshot) ? LOG_NOTICE : LOG_INFO, "Wrote %s/%s (%s%s%s)", manager->store.path,
                snapshot->entry.name, ptd_trigger_kind_name(snapshot->trigger.kind),
                snapshot->trigger.reason ? ": " : "",
                snapshot->trigger.reason ? snapshot->trigger.reason : "");

        TAILQ_FOREACH(watcher, &manager->server.connections, link)
                if (watcher->watching) {
                        ptd_json *json = ptd_reply_begin(true);

                        ptd_store_entry_write(&manager->store, &snapshot->entry, json, "bundle");
                        ptd_reply_send(watcher, json);
                }
}

static void report_success(const ptd_snapshot *snapshot) {
        ptd_manager *manager = snapshot->manager;
        ptd_json *reply;

        manager->counters.snapshots++;
        if (snapshot->recording)
                snapshot->recording->n_snapshots++;

        if (snapshot->mode == PTD_SAVE_TEMPORARY)
                ptd_temporary_add(manager, snapshot->client, snapshot->entry.name);
        else
                announce(snapshot);

        reply = ptd_reply_begin(false);
        ptd_store_entry_write(&manager->store, &snapshot->entry, reply, "bundle");
        ptd_json_u64(reply, "freezeNs", snapshot->freeze_ns);
        ptd_reply_send(snapshot->client, reply);
}

static void finish(ptd_job *job) {
        PTD_AUTO(snapshot_freep) ptd_snapshot *snapshot = (ptd_snapshot *) job;
        ptd_manager *manager = snapshot->manager;

        manager->counters.pruned_snapshots += snapshot->pruned.removed;
        if (snapshot->error.code < 0)
                report_failure(snapshot);
        else
                report_success(snapshot);

        /* Rings may be standing still for the next one. */
        manager->writing = NULL;
        advance(manager);

        if (is_triggered(snapshot))
                ptd_prune_soon(manager);
}

static int freeze(ptd_snapshot *snapshot) {
        ptd_recorder *recorder = snapshot->recording->recorder;
        ptd_recorder_status status;
        int r;

        r = ptd_recorder_freeze(recorder, &snapshot->trigger, &snapshot->frozen, &snapshot->error);
        if (is_triggered(snapshot))
                ptd_recorder_release(recorder);
        if (r < 0)
                return r;

        if (ptd_recorder_status_get(recorder, &status) >= 0) {
                snapshot->freeze_ns = snapshot->manager->counters.last_freeze_ns = status.standstill_ns;
                free(status.buffers);
        }
        return 0;
}

static void begin_writing(ptd_snapshot *snapshot) {
        ptd_manager *manager = snapshot->manager;

        if (freeze(snapshot) < 0) {
                report_failure(snapshot);
                snapshot_free(snapshot);
                return;
        }

        snapshot->retention = manager->retention;
        manager->writing = snapshot;
        ptd_worker_submit(manager->worker, &snapshot->job);
}

static void advance(ptd_manager *manager) {
        ptd_snapshot *snapshot;

        while (!manager->writing && (snapshot = TAILQ_FIRST(&manager->waiting))) {
                ptd_recording *recording = snapshot->recording;

                TAILQ_REMOVE(&manager->waiting, snapshot, link);
                begin_writing(snapshot);
                ptd_recording_copy_done(recording);
        }
}

/* Triggers go before requests, since their rings stand still while they wait. */
static void enqueue(ptd_snapshot *snapshot) {
        ptd_manager *manager = snapshot->manager;
        ptd_snapshot *later = NULL;

        if (is_triggered(snapshot))
                TAILQ_FOREACH(later, &manager->waiting, link)
                        if (!is_triggered(later))
                                break;

        snapshot->recording->n_uncopied++;
        if (later)
                TAILQ_INSERT_BEFORE(later, snapshot, link);
        else
                TAILQ_INSERT_TAIL(&manager->waiting, snapshot, link);
        advance(manager);
}

static ptd_snapshot *snapshot_new(ptd_recording *recording, const ptd_trigger_record *trigger,
                                  ptd_save_mode mode) {
        PTD_AUTO(snapshot_freep) ptd_snapshot *snapshot = malloc(sizeof(*snapshot));

        if (!snapshot)
                return NULL;

        *snapshot = (ptd_snapshot){
                .job = { .run = run, .finish = finish },
                .manager = recording->manager,
                .recording = recording,
                .trigger = *trigger,
                .mode = mode,
        };
        snapshot->trigger.reason = NULL;
        if (ptd_set_string(&snapshot->trigger.reason, trigger->reason) < 0)
                return NULL;

        return PTD_STEAL(snapshot);
}

void ptd_snapshot_triggered(ptd_recording *recording, const ptd_trigger_record *trigger) {
        ptd_snapshot *snapshot = snapshot_new(recording, trigger, PTD_SAVE_PRUNABLE);

        if (snapshot) {
                enqueue(snapshot);
                return;
        }

        ptd_recorder_release(recording->recorder);
        recording->manager->counters.failed_snapshots++;
        ptd_log(LOG_ERR, "%s: Lost a %s snapshot: Out of memory", recording->spec.name,
                ptd_trigger_kind_name(trigger->kind));
}

static int choose_name(const ptd_store *store, const char *text, char name[NAME_MAX + 1], ptd_error *err) {
        int r;

        name[0] = '\0';
        if (!text)
                return 0;

        r = ptd_store_resolve(store, text, name, err);
        return r < 0 ? r : ptd_store_check_name(store, name, err);
}

int ptd_snapshot_requested(ptd_manager *manager, ptd_connection *client, const ptd_request *request,
                           ptd_error *err) {
        const ptd_trigger_record trigger = { .kind = request->trigger_kind,
                                             .reason = request->reason,
                                             .pid = (int64_t) request->pid,
                                             .signal = request->signal };
        ptd_recording *recording;
        ptd_snapshot *snapshot;
        char name[NAME_MAX + 1];
        int r;

        r = ptd_recording_find(manager, request->name, &recording, err);
        if (r >= 0)
                r = choose_name(&manager->store, request->bundle, name, err);
        if (r >= 0 && request->temporary)
                r = ptd_temporary_check_limit(manager, client, err);
        if (r < 0)
                return r;

        if (!recording->recorder)
                return ptd_error_set(err, -ENOENT, "%s has recorded nothing yet: %s", recording->spec.name,
                                     recording->obstacle.message);

        snapshot =
                snapshot_new(recording, &trigger, request->temporary ? PTD_SAVE_TEMPORARY : PTD_SAVE_KEPT);
        if (!snapshot)
                return ptd_error_oom(err);

        snapshot->client = client;
        snapshot->compact = request->compact;
        memcpy(snapshot->name, name, sizeof(name));
        enqueue(snapshot);
        return 0;
}

bool ptd_snapshots_are_backed_up(const ptd_manager *manager) {
        const ptd_snapshot *snapshot;
        size_t count = 0;

        TAILQ_FOREACH(snapshot, &manager->waiting, link)
                count += is_triggered(snapshot);
        return count >= MAX_WAITING_TRIGGERS;
}

void ptd_snapshots_forget_recording(ptd_manager *manager, const ptd_recording *recording) {
        if (manager->writing && manager->writing->recording == recording)
                manager->writing->recording = NULL;
}

void ptd_snapshots_forget_client(ptd_manager *manager, const ptd_connection *client) {
        ptd_snapshot *snapshot;

        if (manager->writing && manager->writing->client == client)
                manager->writing->client = NULL;

        TAILQ_FOREACH(snapshot, &manager->waiting, link)
                if (snapshot->client == client)
                        break;
        if (!snapshot)
                return;

        /* One that has not begun is dropped, so that clients that come and go cannot pile up work. */
        TAILQ_REMOVE(&manager->waiting, snapshot, link);
        ptd_recording_copy_done(snapshot->recording);
        snapshot_free(snapshot);
}
