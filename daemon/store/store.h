/* What can be done with the store's bundles. But for the first two functions, it waits for the disk. */
#pragma once

#include "daemon/store/prune.h"

/* The bundle name in a client's text, which is a name or an absolute path directly in the store. */
int ptd_store_resolve(const ptd_store *store, const char *text, char ret_name[NAME_MAX + 1], ptd_error *err);
/* Whether a new bundle may have this name, if it is free. */
int ptd_store_check_name(const char *name, ptd_error *err);

typedef enum ptd_save_mode {
        PTD_SAVE_KEPT,
        PTD_SAVE_PRUNABLE,
        PTD_SAVE_TEMPORARY,
} ptd_save_mode;

typedef struct ptd_save_options {
        ptd_save_mode mode;
        const char *name; /* NULL to have one made up */
        const char *unit; /* or NULL */
        uint64_t signature;
        ptd_retention retention; /* room is made for a prunable one */
} ptd_save_options;

typedef struct ptd_save_result {
        ptd_store_entry entry;
        uint64_t n_pruned;
        bool below_floor; /* that is why it failed */
} ptd_save_result;

/* Writes a bundle, whole or not at all. Clear the result's entry whether or not this succeeds. */
int ptd_store_save(ptd_store *store, ptd_bundle *bundle, const ptd_save_options *options,
                   ptd_save_result *ret, ptd_error *err);
/* Gives a temporary bundle a lasting name. */
int ptd_store_keep(ptd_store *store, const char *temporary, ptd_store_entry *ret, ptd_error *err);

/* "last" stands for the bundle that it leads to, and is replaced by its name. */
int ptd_store_remove(ptd_store *store, char name[NAME_MAX + 1], ptd_error *err);
/* The same for a directory that is known to be the daemon's. */
int ptd_store_discard(ptd_store *store, const char *name);

/* Updates the label of the recording's newest bundle with that signature, if there is one. */
void ptd_store_count_repeats(ptd_store *store, const char *recording, uint64_t signature,
                             const ptd_label_update *update);
void ptd_store_add_summary(ptd_store *store, const char *name, yajl_val summary);

typedef struct ptd_listing {
        ptd_store_entry *entries; /* oldest first */
        size_t n_entries;
        uint64_t n_bundles;
        uint64_t size_bytes; /* with each shared module counted once */
        uint64_t free_bytes;
} ptd_listing;

int ptd_store_list(ptd_store *store, bool with_entries, ptd_listing *ret, ptd_error *err);
void ptd_listing_clear(ptd_listing *listing);

/* Returns 1 if triggers can save bundles, or 0 if only people can. finding says what was found. */
int ptd_store_check(ptd_store *store, const ptd_retention *retention, ptd_error *finding);
