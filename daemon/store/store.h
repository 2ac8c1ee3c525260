/* The state directory: bundles by name, the link to the latest, and the pool of modules that they share.
 * Whatever writes, removes or lists belongs on the worker once the daemon runs. */
#pragma once

#include "daemon/store/entry.h"

#define PTD_STORE_POOL ".modules"
#define PTD_STORE_TEMPORARY_PREFIX ".ptd-temporary-"

typedef struct ptd_store {
        int fd;
        char *path; /* absolute */
} ptd_store;

/* For triggered snapshots. Zero is no limit. */
typedef struct ptd_retention {
        uint64_t max_size_bytes;
        uint64_t max_age_ns;
        uint64_t keep_free_bytes;
} ptd_retention;

typedef struct ptd_listing {
        ptd_store_entry *entries; /* oldest first */
        size_t n_entries;
        uint64_t size_bytes; /* with each shared module counted once */
        uint64_t free_bytes;
} ptd_listing;

/* Creates the directory if need be, and removes what a killed daemon left in it. */
int ptd_store_open(ptd_store *store, const char *path, ptd_error *err);
void ptd_store_close(ptd_store *store);
/* If the directory was removed or replaced, makes it again and turns to that. Saving, removing and listing
 * begin with this. */
int ptd_store_refresh(const ptd_store *store, ptd_error *err);

/* The bundle name in a client's text, which is a name or an absolute path directly in the store. */
int ptd_store_resolve(const ptd_store *store, const char *text, char ret_name[NAME_MAX + 1], ptd_error *err);
/* Whether a new bundle may have this name. */
int ptd_store_check_name(const ptd_store *store, const char *name, ptd_error *err);

typedef enum ptd_save_mode {
        PTD_SAVE_KEPT,
        PTD_SAVE_PRUNABLE,
        PTD_SAVE_TEMPORARY,
} ptd_save_mode;

/* Writes a bundle, whole or not at all. With a NULL name, one is made up. */
int ptd_store_save(const ptd_store *store, ptd_bundle *bundle, const char *name, ptd_save_mode mode,
                   ptd_store_entry *ret, ptd_error *err);
/* Gives a temporary bundle a lasting name. */
int ptd_store_keep(const ptd_store *store, const char *temporary, ptd_store_entry *ret, ptd_error *err);

/* "last" stands for the bundle that it leads to, and is replaced by its name. */
int ptd_store_remove(const ptd_store *store, char name[NAME_MAX + 1], ptd_error *err);
/* Removes a directory that is known to be the daemon's, and the modules that only it used. */
int ptd_store_discard(const ptd_store *store, const char *name);

int ptd_store_list(const ptd_store *store, ptd_listing *ret, ptd_error *err);
void ptd_listing_clear(ptd_listing *listing);
uint64_t ptd_store_free_bytes(const ptd_store *store);
/* keep_free_bytes where the configuration has none. */
uint64_t ptd_store_default_floor(const ptd_store *store);
/* Whether the floor would hold after writing so much. */
bool ptd_store_has_room(const ptd_store *store, const ptd_retention *retention, uint64_t bytes);

/* Makes "last" lead to the newest bundle. */
void ptd_store_mend_last(const ptd_store *store);

typedef struct ptd_prune_result {
        uint64_t removed;
        uint64_t next_ns; /* when to prune again, since 1970; or 0 if only a new bundle can give cause */
} ptd_prune_result;

/* Removes prunable bundles, oldest first, until the limits hold with incoming_bytes more. The newest is
 * removed only for its age. */
void ptd_store_prune(const ptd_store *store, const ptd_retention *retention, uint64_t incoming_bytes,
                     ptd_prune_result *ret);
