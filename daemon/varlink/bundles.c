#include "daemon/varlink/bundles.h"

#include "daemon/base/errors.h"
#include "daemon/varlink/status.h"

#define MAX_TEMPORARIES_PER_CLIENT 64

static int check_temporary_limit(const ptd_service *service, const ptd_connection *owner, ptd_error *err) {
        size_t count = 0;

        PTD_FOREACH(temporary, service->temporaries, service->n_temporaries)
                count += temporary->owner == owner;
        if (count < MAX_TEMPORARIES_PER_CLIENT)
                return 0;

        return ptd_error_set(err, PTD_LIMIT_EXCEEDED,
                             "A client may hold at most %d temporary bundles; connect anew to free them",
                             MAX_TEMPORARIES_PER_CLIENT);
}

static int choose_name(const ptd_store *store, const char *text, char name[NAME_MAX + 1], ptd_error *err) {
        int r = ptd_store_resolve(store, text, name, err);

        return r < 0 ? r : ptd_store_check_name(name, err);
}

int ptd_bundles_snapshot(ptd_service *service, ptd_connection *client, const ptd_request *request,
                         ptd_error *err) {
        ptd_snapshot_request snapshot = {
                .trigger = { .kind = request->trigger_kind,
                             .reason = request->reason,
                             .pid = (int64_t) request->pid,
                             .signal = request->signal },
                .mode = request->temporary ? PTD_SAVE_TEMPORARY : PTD_SAVE_KEPT,
                .compact = request->compact,
                .requester = client,
        };
        ptd_recording *recording;
        int r;

        r = ptd_recording_find(service->registry, request->name, &recording, err);
        if (r >= 0 && request->bundle)
                r = choose_name(&service->housekeeping->store, request->bundle, snapshot.name, err);
        if (r >= 0 && request->temporary)
                r = check_temporary_limit(service, client, err);
        return r < 0 ? r : ptd_snapshot_requested(&service->registry->snapshots, recording, &snapshot, err);
}

static void add_temporary(ptd_service *service, ptd_connection *owner, const char *name) {
        ptd_temporary *temporary;

        if (!owner) {
                ptd_housekeeping_discard(service->housekeeping, name);
                return;
        }

        owner->holds = true;
        temporary = PTD_APPEND(service->temporaries, service->n_temporaries);
        if (temporary) {
                temporary->owner = owner;
                snprintf(temporary->name, sizeof(temporary->name), "%s", name);
        }
}

static void tell_watchers(ptd_service *service, const ptd_store_entry *entry) {
        ptd_connection *watcher;

        TAILQ_FOREACH(watcher, &service->server.connections, link)
                if (watcher->watching) {
                        ptd_json *json = ptd_reply_begin(true);

                        ptd_store_entry_write(service->housekeeping->store.path, entry, json, "bundle");
                        ptd_reply_send(watcher, json);
                }
}

void ptd_bundles_on_snapshot(const ptd_snapshot_request *request, const ptd_snapshot_result *result,
                             void *userdata) {
        ptd_service *service = userdata;
        ptd_json *json;

        if (result->error.code < 0) {
                ptd_reply_error(request->requester, &result->error);
                return;
        }

        if (request->mode == PTD_SAVE_TEMPORARY)
                add_temporary(service, request->requester, result->saved.entry.name);
        else
                tell_watchers(service, &result->saved.entry);

        json = ptd_reply_begin(false);
        ptd_store_entry_write(service->housekeeping->store.path, &result->saved.entry, json, "bundle");
        ptd_json_u64(json, "freezeNs", result->freeze_ns);
        ptd_reply_send(request->requester, json);
}

/* Answers with what write() adds, or with the job's failure. */
static void reply(const ptd_store_job *job, ptd_connection *client,
                  void (*write)(const ptd_store_job *job, ptd_json *json)) {
        ptd_json *json;

        if (job->result < 0) {
                ptd_reply_error(client, &job->error);
                return;
        }

        json = ptd_reply_begin(false);
        write(job, json);
        ptd_reply_send(client, json);
}

static void write_totals(const ptd_listing *listing, ptd_json *json) {
        ptd_json_begin_object(json, "store");
        ptd_json_u64(json, "bundles", listing->n_bundles);
        ptd_json_u64(json, "sizeBytes", listing->size_bytes);
        ptd_json_u64(json, "freeBytes", listing->free_bytes);
        ptd_json_end_object(json);
}

static void write_list(const ptd_store_job *job, ptd_json *json) {
        ptd_json_begin_array(json, "bundles");
        PTD_FOREACH(entry, job->listing.entries, job->listing.n_entries)
                ptd_store_entry_write(job->housekeeping->store.path, entry, json, NULL);
        ptd_json_end_array(json);
        write_totals(&job->listing, json);
}

static void reply_list(const ptd_store_job *job, void *client) {
        reply(job, client, write_list);
}

static void write_metrics(const ptd_store_job *job, ptd_json *json) {
        const ptd_connection *client = job->requester;

        ptd_write_state(client->server->userdata, json);
        write_totals(&job->listing, json);
}

static void reply_metrics(const ptd_store_job *job, void *client) {
        reply(job, client, write_metrics);
}

int ptd_bundles_list(ptd_service *service, ptd_connection *client, ptd_method method, ptd_error *err) {
        int r = ptd_housekeeping_list(service->housekeeping, method == PTD_METHOD_LIST,
                                      method == PTD_METHOD_LIST ? reply_list : reply_metrics, client);

        return r < 0 ? ptd_error_oom(err) : 0;
}

static void reply_checks(const ptd_store_job *job, void *requester) {
        ptd_connection *client = requester;
        ptd_json *json = ptd_reply_begin(false);

        ptd_write_checks(client->server->userdata,
                         &(ptd_check){ .name = "store",
                                       .ok = job->result > 0,
                                       .required = job->result < 0,
                                       .text = job->error },
                         json);
        ptd_reply_send(client, json);
}

int ptd_bundles_probe(ptd_service *service, ptd_connection *client, ptd_error *err) {
        return ptd_housekeeping_check(service->housekeeping, reply_checks, client) < 0 ? ptd_error_oom(err)
                                                                                       : 0;
}

static void write_name(const ptd_store_job *job, ptd_json *json) {
        ptd_json_string(json, "name", job->name);
}

static void reply_name(const ptd_store_job *job, void *client) {
        reply(job, client, write_name);
}

int ptd_bundles_remove(ptd_service *service, ptd_connection *client, const char *bundle, ptd_error *err) {
        char name[NAME_MAX + 1];
        int r;

        r = ptd_store_resolve(&service->housekeeping->store, bundle, name, err);
        if (r < 0)
                return r;
        return ptd_housekeeping_remove(service->housekeeping, name, reply_name, client) < 0
                       ? ptd_error_oom(err)
                       : 0;
}

static void write_entry(const ptd_store_job *job, ptd_json *json) {
        ptd_store_entry_write(job->housekeeping->store.path, &job->entry, json, "bundle");
}

static void reply_entry(const ptd_store_job *job, void *client) {
        reply(job, client, write_entry);
}

int ptd_bundles_keep(ptd_service *service, ptd_connection *client, const char *name, ptd_error *err) {
        PTD_FOREACH(temporary, service->temporaries, service->n_temporaries) {
                if (temporary->owner != client || !ptd_streq(temporary->name, name))
                        continue;

                if (ptd_housekeeping_keep(service->housekeeping, name, reply_entry, client) < 0)
                        return ptd_error_oom(err);
                *temporary = service->temporaries[--service->n_temporaries];
                return 0;
        }
        return ptd_error_set(err, PTD_NO_SUCH_BUNDLE, "This connection has no temporary bundle named %s",
                             name);
}

void ptd_bundles_forget_client(ptd_service *service, const ptd_connection *client) {
        size_t kept = 0;

        ptd_snapshots_forget_requester(&service->registry->snapshots, client);
        ptd_housekeeping_forget(service->housekeeping, client);

        PTD_FOREACH(temporary, service->temporaries, service->n_temporaries)
                if (temporary->owner == client)
                        ptd_housekeeping_discard(service->housekeeping, temporary->name);
                else
                        service->temporaries[kept++] = *temporary;
        service->n_temporaries = kept;
}
