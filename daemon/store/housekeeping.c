#include "daemon/store/housekeeping.h"

#include "daemon/base/errors.h"
#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "daemon/store/entry.h"
#include "daemon/varlink/status.h"

#define MAX_TEMPORARIES_PER_CLIENT 64

/* Each kind of chore uses the members that it needs. */
struct ptd_chore {
        ptd_job job;
        LIST_ENTRY(ptd_chore) link;
        ptd_manager *manager;
        ptd_connection *client; /* NULL if there is none, or no more */

        char name[NAME_MAX + 1];
        ptd_retention retention;

        int result;
        ptd_error error;
        ptd_listing listing;
        ptd_store_entry entry;
        ptd_prune_result pruned;
};

static ptd_chore *chore_new(ptd_manager *manager, ptd_connection *client, void (*run)(ptd_job *),
                            void (*finish)(ptd_job *)) {
        ptd_chore *chore = malloc(sizeof(*chore));

        if (!chore)
                return NULL;

        *chore = (ptd_chore){
                .job = { .run = run, .finish = finish },
                .manager = manager,
                .client = client,
                .retention = manager->retention,
        };
        LIST_INSERT_HEAD(&manager->chores, chore, link);
        return chore;
}

static void chore_free(ptd_chore *chore) {
        LIST_REMOVE(chore, link);
        ptd_listing_clear(&chore->listing);
        ptd_store_entry_clear(&chore->entry);
        free(chore);
}

/* Answers with what write() adds, or with the chore's failure. */
static void conclude(ptd_job *job, void (*write)(const ptd_chore *chore, ptd_json *json)) {
        ptd_chore *chore = (ptd_chore *) job;

        if (chore->result < 0) {
                ptd_reply_error(chore->client, &chore->error);
        } else if (chore->client) {
                ptd_json *reply = ptd_reply_begin(false);

                write(chore, reply);
                ptd_reply_send(chore->client, reply);
        }
        chore_free(chore);
}

static void run_list(ptd_job *job) {
        ptd_chore *chore = (ptd_chore *) job;

        chore->result = ptd_store_list(&chore->manager->store, &chore->listing, &chore->error);
}

static void write_totals(const ptd_listing *listing, ptd_json *json) {
        ptd_json_begin_object(json, "store");
        ptd_json_u64(json, "bundles", listing->n_entries);
        ptd_json_u64(json, "sizeBytes", listing->size_bytes);
        ptd_json_u64(json, "freeBytes", listing->free_bytes);
        ptd_json_end_object(json);
}

static void write_list(const ptd_chore *chore, ptd_json *json) {
        ptd_json_begin_array(json, "bundles");
        PTD_FOREACH(entry, chore->listing.entries, chore->listing.n_entries)
                ptd_store_entry_write(&chore->manager->store, entry, json, NULL);
        ptd_json_end_array(json);
        write_totals(&chore->listing, json);
}

static void write_metrics(const ptd_chore *chore, ptd_json *json) {
        ptd_write_state(chore->manager, json);
        write_totals(&chore->listing, json);
}

static void finish_list(ptd_job *job) {
        conclude(job, write_list);
}

static void finish_metrics(ptd_job *job) {
        conclude(job, write_metrics);
}

int ptd_list_requested(ptd_manager *manager, ptd_connection *client, ptd_method method, ptd_error *err) {
        ptd_chore *chore = chore_new(manager, client, run_list,
                                     method == PTD_METHOD_LIST ? finish_list : finish_metrics);

        if (!chore)
                return ptd_error_oom(err);

        ptd_worker_submit(manager->worker, &chore->job);
        return 0;
}

static void run_remove(ptd_job *job) {
        ptd_chore *chore = (ptd_chore *) job;

        chore->result = ptd_store_remove(&chore->manager->store, chore->name, &chore->error);
        if (chore->result >= 0)
                ptd_log(LOG_INFO, "Removed %s/%s", chore->manager->store.path, chore->name);
}

static void write_name(const ptd_chore *chore, ptd_json *json) {
        ptd_json_string(json, "name", chore->name);
}

static void finish_remove(ptd_job *job) {
        conclude(job, write_name);
}

static int submit_removal(ptd_manager *manager, ptd_connection *client, const char *name,
                          void (*run)(ptd_job *)) {
        ptd_chore *chore = chore_new(manager, client, run, finish_remove);

        if (!chore)
                return -ENOMEM;

        snprintf(chore->name, sizeof(chore->name), "%s", name);
        ptd_worker_submit(manager->worker, &chore->job);
        return 0;
}

int ptd_remove_requested(ptd_manager *manager, ptd_connection *client, const char *bundle, ptd_error *err) {
        char name[NAME_MAX + 1];
        int r;

        r = ptd_store_resolve(&manager->store, bundle, name, err);
        if (r < 0)
                return r;
        return submit_removal(manager, client, name, run_remove) < 0 ? ptd_error_oom(err) : 0;
}

static void run_prune(ptd_job *job) {
        ptd_chore *chore = (ptd_chore *) job;

        ptd_store_prune(&chore->manager->store, &chore->retention, 0, &chore->pruned);
}

static void finish_prune(ptd_job *job) {
        ptd_chore *chore = (ptd_chore *) job;
        ptd_manager *manager = chore->manager;

        manager->counters.pruned_snapshots += chore->pruned.removed;
        if (chore->pruned.next_ns == 0) {
                ptd_timer_stop(manager->expiry);
        } else {
                sd_event_source_set_time(manager->expiry, chore->pruned.next_ns / PTD_NS_PER_USEC + 1);
                sd_event_source_set_enabled(manager->expiry, SD_EVENT_ONESHOT);
        }
        chore_free(chore);
}

void ptd_prune_soon(ptd_manager *manager) {
        ptd_chore *chore;

        /* The new one replaces one that still waits, so that they cannot pile up behind a slow disk. */
        LIST_FOREACH(chore, &manager->chores, link)
                if (chore->job.run == run_prune)
                        break;
        if (chore && ptd_worker_withdraw(manager->worker, &chore->job))
                chore_free(chore);

        chore = chore_new(manager, NULL, run_prune, finish_prune);
        if (chore)
                ptd_worker_submit(manager->worker, &chore->job);
        else
                ptd_timer_start(manager->expiry, PTD_USEC_PER_SEC);
}

static int on_expiry(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_prune_soon(userdata);
        return 0;
}

int ptd_housekeeping_init(ptd_manager *manager) {
        return ptd_timer_new(manager->event, CLOCK_REALTIME, on_expiry, manager, &manager->expiry);
}

static void run_discard(ptd_job *job) {
        const ptd_chore *chore = (ptd_chore *) job;

        ptd_store_discard(&chore->manager->store, chore->name);
}

/* One that cannot be removed now goes when the daemon next starts. */
static void discard_temporary(ptd_manager *manager, const char *name) {
        submit_removal(manager, NULL, name, run_discard);
}

int ptd_temporary_check_limit(const ptd_manager *manager, const ptd_connection *owner, ptd_error *err) {
        size_t count = 0;

        PTD_FOREACH(temporary, manager->temporaries, manager->n_temporaries)
                count += temporary->owner == owner;
        if (count < MAX_TEMPORARIES_PER_CLIENT)
                return 0;

        return ptd_error_set(err, PTD_LIMIT_EXCEEDED,
                             "A client may hold at most %d temporary bundles; connect anew to free them",
                             MAX_TEMPORARIES_PER_CLIENT);
}

void ptd_temporary_add(ptd_manager *manager, ptd_connection *owner, const char *name) {
        ptd_temporary *temporary;

        if (!owner) {
                discard_temporary(manager, name);
                return;
        }

        owner->holds = true;
        temporary = PTD_APPEND(manager->temporaries, manager->n_temporaries);
        if (temporary) {
                temporary->owner = owner;
                snprintf(temporary->name, sizeof(temporary->name), "%s", name);
        }
}

static void run_keep(ptd_job *job) {
        ptd_chore *chore = (ptd_chore *) job;
        const ptd_store *store = &chore->manager->store;

        chore->result = ptd_store_keep(store, chore->name, &chore->entry, &chore->error);
        if (chore->result >= 0)
                ptd_log(LOG_INFO, "Kept %s/%s", store->path, chore->entry.name);
}

static void write_entry(const ptd_chore *chore, ptd_json *json) {
        ptd_store_entry_write(&chore->manager->store, &chore->entry, json, "bundle");
}

static void finish_keep(ptd_job *job) {
        conclude(job, write_entry);
}

int ptd_keep_requested(ptd_manager *manager, ptd_connection *client, const char *name, ptd_error *err) {
        PTD_FOREACH(temporary, manager->temporaries, manager->n_temporaries) {
                ptd_chore *chore;

                if (temporary->owner != client || !ptd_streq(temporary->name, name))
                        continue;

                chore = chore_new(manager, client, run_keep, finish_keep);
                if (!chore)
                        return ptd_error_oom(err);
                memcpy(chore->name, temporary->name, sizeof(chore->name));
                *temporary = manager->temporaries[--manager->n_temporaries];
                ptd_worker_submit(manager->worker, &chore->job);
                return 0;
        }
        return ptd_error_set(err, PTD_NO_SUCH_BUNDLE, "This connection has no temporary bundle named %s",
                             name);
}

void ptd_housekeeping_forget_client(ptd_manager *manager, const ptd_connection *client) {
        ptd_chore *chore;
        size_t kept = 0;

        LIST_FOREACH(chore, &manager->chores, link)
                if (chore->client == client)
                        break;

        /* Clients that ask and vanish must not pile up listings before the next snapshot. */
        if (chore && chore->job.run == run_list && ptd_worker_withdraw(manager->worker, &chore->job))
                chore_free(chore);
        else if (chore)
                chore->client = NULL;

        PTD_FOREACH(temporary, manager->temporaries, manager->n_temporaries)
                if (temporary->owner == client)
                        discard_temporary(manager, temporary->name);
                else
                        manager->temporaries[kept++] = *temporary;
        manager->n_temporaries = kept;
}
