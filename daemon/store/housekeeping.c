#include "daemon/store/housekeeping.h"

#include <time.h>

#include "daemon/base/log.h"
#include "daemon/base/timer.h"
#include "lib/base/units.h"

#define REPEATS_DELAY_USEC PTD_USEC_PER_SEC
/* Of signatures whose counts wait for the disk. */
#define MAX_REPEATS 1024

static void job_free(ptd_store_job *job) {
        LIST_REMOVE(job, link);
        ptd_listing_clear(&job->listing);
        ptd_store_entry_clear(&job->entry);
        yajl_tree_free(job->summary);
        free(job->repeats);
        free(job);
}

static void finish(ptd_job *base) {
        ptd_store_job *job = (ptd_store_job *) base;

        if (job->requester)
                job->on_done(job, job->requester);
        job_free(job);
}

static ptd_store_job *job_new(ptd_housekeeping *housekeeping, void (*run)(ptd_job *), const char *name) {
        ptd_store_job *job = malloc(sizeof(*job));

        if (!job)
                return NULL;

        *job = (ptd_store_job){
                .job = { .run = run, .finish = finish },
                .housekeeping = housekeeping,
                .retention = housekeeping->retention,
        };
        snprintf(job->name, sizeof(job->name), "%s", name);
        LIST_INSERT_HEAD(&housekeeping->jobs, job, link);
        return job;
}

static int submit(ptd_housekeeping *housekeeping, void (*run)(ptd_job *), const char *name,
                  ptd_store_job_handler on_done, void *requester) {
        ptd_store_job *job = job_new(housekeeping, run, name);

        if (!job)
                return -ENOMEM;

        job->on_done = on_done;
        job->requester = requester;
        ptd_worker_submit(housekeeping->worker, &job->job);
        return 0;
}

static ptd_store_job *find_job(const ptd_housekeeping *housekeeping, void (*run)(ptd_job *)) {
        ptd_store_job *job;

        LIST_FOREACH(job, &housekeeping->jobs, link)
                if (job->job.run == run)
                        break;
        return job;
}

static void run_check(ptd_job *base) {
        ptd_store_job *job = (ptd_store_job *) base;

        job->result = ptd_store_check(&job->housekeeping->store, &job->retention, &job->error);
}

int ptd_housekeeping_check(ptd_housekeeping *housekeeping, ptd_store_job_handler on_done, void *requester) {
        return submit(housekeeping, run_check, "", on_done, requester);
}

static void run_list(ptd_job *base) {
        ptd_store_job *job = (ptd_store_job *) base;

        job->result = ptd_store_list(&job->housekeeping->store, true, &job->listing, &job->error);
}

static void run_totals(ptd_job *base) {
        ptd_store_job *job = (ptd_store_job *) base;

        job->result = ptd_store_list(&job->housekeeping->store, false, &job->listing, &job->error);
}

int ptd_housekeeping_list(ptd_housekeeping *housekeeping, bool with_entries, ptd_store_job_handler on_done,
                          void *requester) {
        return submit(housekeeping, with_entries ? run_list : run_totals, "", on_done, requester);
}

static void run_remove(ptd_job *base) {
        ptd_store_job *job = (ptd_store_job *) base;
        ptd_store *store = &job->housekeeping->store;

        job->result = ptd_store_remove(store, job->name, &job->error);
        if (job->result >= 0)
                ptd_log_with(LOG_INFO,
                             PTD_LOG_AS(BUNDLE_REMOVED, .directory = store->path, .bundle = job->name),
                             "Removed %s/%s", store->path, job->name);
}

int ptd_housekeeping_remove(ptd_housekeeping *housekeeping, const char *name, ptd_store_job_handler on_done,
                            void *requester) {
        return submit(housekeeping, run_remove, name, on_done, requester);
}

static void run_keep(ptd_job *base) {
        ptd_store_job *job = (ptd_store_job *) base;
        ptd_store *store = &job->housekeeping->store;

        job->result = ptd_store_keep(store, job->name, &job->entry, &job->error);
        if (job->result >= 0)
                ptd_log_with(LOG_INFO,
                             PTD_LOG_AS(BUNDLE_KEPT, .directory = store->path, .bundle = job->entry.name),
                             "Kept %s/%s", store->path, job->entry.name);
}

int ptd_housekeeping_keep(ptd_housekeeping *housekeeping, const char *name, ptd_store_job_handler on_done,
                          void *requester) {
        return submit(housekeeping, run_keep, name, on_done, requester);
}

static void run_discard(ptd_job *base) {
        const ptd_store_job *job = (ptd_store_job *) base;

        ptd_store_discard(&job->housekeeping->store, job->name);
}

void ptd_housekeeping_discard(ptd_housekeeping *housekeeping, const char *name) {
        submit(housekeeping, run_discard, name, NULL, NULL);
}

static void run_repeats(ptd_job *base) {
        const ptd_store_job *job = (ptd_store_job *) base;

        PTD_FOREACH(item, job->repeats, job->n_repeats)
                ptd_store_count_repeats(&job->housekeeping->store, item->recording, item->signature,
                                        &item->update);
}

static void write_repeats(ptd_housekeeping *housekeeping) {
        ptd_store_job *job = housekeeping->n_repeats > 0 ? job_new(housekeeping, run_repeats, "") : NULL;

        if (!job)
                return;

        job->repeats = PTD_STEAL(housekeeping->repeats);
        job->n_repeats = PTD_EXCHANGE(housekeeping->n_repeats, 0);
        ptd_worker_submit(housekeeping->worker, &job->job);
}

static int on_repeats_due(sd_event_source *timer, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_housekeeping *housekeeping = userdata;

        if (!find_job(housekeeping, run_repeats))
                write_repeats(housekeeping);
        if (housekeeping->n_repeats > 0)
                ptd_timer_start(timer, REPEATS_DELAY_USEC);
        return 0;
}

static ptd_repeats *ensure_repeats(ptd_housekeeping *housekeeping, const char *recording,
                                   uint64_t signature) {
        ptd_repeats *added;

        PTD_FOREACH(item, housekeeping->repeats, housekeeping->n_repeats)
                if (item->signature == signature && ptd_streq(item->recording, recording))
                        return item;

        if (housekeeping->n_repeats == 0)
                ptd_timer_start(housekeeping->repeats_due, REPEATS_DELAY_USEC);
        added = housekeeping->n_repeats < MAX_REPEATS
                        ? PTD_APPEND(housekeeping->repeats, housekeeping->n_repeats)
                        : NULL;
        if (added) {
                snprintf(added->recording, sizeof(added->recording), "%s", recording);
                added->signature = signature;
        }
        return added;
}

void ptd_housekeeping_count_repeat(ptd_housekeeping *housekeeping, const char *recording,
                                   uint64_t signature) {
        ptd_repeats *item = ensure_repeats(housekeeping, recording, signature);

        if (item) {
                item->update.repeats++;
                item->update.last_ns = ptd_now_ns(CLOCK_REALTIME);
        }
}

static void run_summary(ptd_job *base) {
        const ptd_store_job *job = (ptd_store_job *) base;

        ptd_store_add_summary(&job->housekeeping->store, job->name, job->summary);
}

void ptd_housekeeping_add_summary(ptd_housekeeping *housekeeping, const char *name, yajl_val summary) {
        ptd_store_job *job = job_new(housekeeping, run_summary, name);

        if (!job) {
                yajl_tree_free(summary);
                return;
        }

        job->summary = summary;
        ptd_worker_submit(housekeeping->worker, &job->job);
}

static void run_prune(ptd_job *base) {
        ptd_store_job *job = (ptd_store_job *) base;

        ptd_store_prune(&job->housekeeping->store, &job->retention, &job->pruned);
}

static void on_pruned(const ptd_store_job *job, void *requester) {
        ptd_housekeeping *housekeeping = requester;

        housekeeping->n_pruned += job->pruned.removed;
        if (job->pruned.next_ns == 0) {
                ptd_timer_stop(housekeeping->expiry);
        } else {
                sd_event_source_set_time(housekeeping->expiry, job->pruned.next_ns / PTD_NS_PER_USEC + 1);
                sd_event_source_set_enabled(housekeeping->expiry, SD_EVENT_ONESHOT);
        }
}

void ptd_housekeeping_prune_soon(ptd_housekeeping *housekeeping) {
        ptd_store_job *job = find_job(housekeeping, run_prune);

        /* The new one replaces one that still waits, so that they cannot pile up behind a slow disk. */
        if (job && ptd_worker_withdraw(housekeeping->worker, &job->job))
                job_free(job);

        if (submit(housekeeping, run_prune, "", on_pruned, housekeeping) < 0)
                ptd_timer_start(housekeeping->expiry, PTD_USEC_PER_SEC);
}

static int on_expiry(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_housekeeping_prune_soon(userdata);
        return 0;
}

void ptd_housekeeping_forget(ptd_housekeeping *housekeeping, const void *requester) {
        ptd_store_job *job;

        LIST_FOREACH(job, &housekeeping->jobs, link)
                if (job->requester == requester)
                        break;

        /* Clients that ask and vanish must not pile up listings before the next snapshot. */
        if (job && (job->job.run == run_list || job->job.run == run_totals || job->job.run == run_check) &&
            ptd_worker_withdraw(housekeeping->worker, &job->job))
                job_free(job);
        else if (job)
                job->requester = NULL;
}

int ptd_housekeeping_init(ptd_housekeeping *housekeeping, sd_event *event, const char *path,
                          ptd_error *err) {
        int r;

        r = ptd_store_open(&housekeeping->store, path, err);
        if (r < 0)
                return r;

        r = ptd_worker_new(event, "ptd-store", &housekeeping->worker);
        if (r >= 0)
                r = ptd_timer_new(event, CLOCK_REALTIME, on_expiry, housekeeping, &housekeeping->expiry);
        if (r >= 0)
                r = ptd_timer_new(event, CLOCK_MONOTONIC, on_repeats_due, housekeeping,
                                  &housekeeping->repeats_due);
        return r < 0 ? ptd_error_set(err, r, "Cannot set up the event loop: %m") : 0;
}

void ptd_housekeeping_clear(ptd_housekeeping *housekeeping) {
        write_repeats(housekeeping);
        ptd_worker_free(housekeeping->worker);
        free(housekeeping->repeats);
        sd_event_source_disable_unref(housekeeping->repeats_due);
        sd_event_source_disable_unref(housekeeping->expiry);
        if (housekeeping->store.path)
                ptd_store_close(&housekeeping->store);
}
