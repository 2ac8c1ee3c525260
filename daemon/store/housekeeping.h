/* The store as the event loop uses it: listing, removing and pruning are jobs on the worker. */
#pragma once

#include "daemon/base/worker.h"
#include "daemon/store/store.h"

typedef struct ptd_store_job ptd_store_job;

typedef struct ptd_repeats {
        char recording[NAME_MAX + 1];
        uint64_t signature;
        ptd_label_update update;
} ptd_repeats;

typedef struct ptd_housekeeping {
        ptd_store store;
        ptd_retention retention;
        ptd_worker *worker;
        LIST_HEAD(, ptd_store_job) jobs;
        sd_event_source *expiry;
        ptd_repeats *repeats; /* that are not in the labels yet */
        size_t n_repeats;
        sd_event_source *repeats_due;
        uint64_t n_pruned;
} ptd_housekeeping;

/* Is called on the loop, unless the requester has been forgotten. */
typedef void (*ptd_store_job_handler)(const ptd_store_job *job, void *requester);

/* Each kind of job uses the members that it needs. */
struct ptd_store_job {
        ptd_job job;
        LIST_ENTRY(ptd_store_job) link;
        ptd_housekeeping *housekeeping;
        ptd_store_job_handler on_done;
        void *requester; /* NULL if there is none, or no more */

        char name[NAME_MAX + 1];
        ptd_retention retention;
        ptd_repeats *repeats;
        size_t n_repeats;
        yajl_val summary;

        int result;
        ptd_error error;
        ptd_listing listing;
        ptd_store_entry entry;
        ptd_prune_result pruned;
};

/* Clear it whether or not this succeeds. */
int ptd_housekeeping_init(ptd_housekeeping *housekeeping, sd_event *event, const char *path, ptd_error *err);
/* Finishes the jobs first. */
void ptd_housekeeping_clear(ptd_housekeeping *housekeeping);

/* These do as their namesakes in store.h. They fail only for lack of memory. */
int ptd_housekeeping_check(ptd_housekeeping *housekeeping, ptd_store_job_handler on_done, void *requester);
int ptd_housekeeping_list(ptd_housekeeping *housekeeping, bool with_entries, ptd_store_job_handler on_done,
                          void *requester);
int ptd_housekeeping_remove(ptd_housekeeping *housekeeping, const char *name, ptd_store_job_handler on_done,
                            void *requester);
int ptd_housekeeping_keep(ptd_housekeeping *housekeeping, const char *name, ptd_store_job_handler on_done,
                          void *requester);
/* For a temporary bundle. One that cannot be removed now goes when the daemon next starts. */
void ptd_housekeeping_discard(ptd_housekeeping *housekeeping, const char *name);

/* Counts a trigger that got no bundle, on the one that stands for it. The labels follow within a second. */
void ptd_housekeeping_count_repeat(ptd_housekeeping *housekeeping, const char *recording,
                                   uint64_t signature);
/* Takes the summary over, and puts it in the bundle's label. */
void ptd_housekeeping_add_summary(ptd_housekeeping *housekeeping, const char *name, yajl_val summary);

/* Prunes, and sets a timer for when the next bundle will be too old. */
void ptd_housekeeping_prune_soon(ptd_housekeeping *housekeeping);

void ptd_housekeeping_forget(ptd_housekeeping *housekeeping, const void *requester);
