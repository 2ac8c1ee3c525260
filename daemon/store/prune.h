/* Keeping the triggered snapshots within their limits. index.h has the order in which they go. */
#pragma once

#include "daemon/store/directory.h"

/* A floor of 5% of the file system, up to 256 MiB. */
#define PTD_DEFAULT_KEEP_FREE UINT64_MAX

/* Zero is no limit. */
typedef struct ptd_retention {
        uint64_t max_size_bytes;
        uint64_t max_age_ns;
        uint64_t keep_free_bytes;
} ptd_retention;

typedef struct ptd_prune_result {
        uint64_t removed;
        uint64_t next_ns; /* when to prune again, since 1970; or 0 if only a new bundle can give cause */
} ptd_prune_result;

uint64_t ptd_store_floor(const ptd_store *store, const ptd_retention *retention);
/* What the prunable bundles may take in all, by their limit and by the disk. */
uint64_t ptd_store_capacity(const ptd_store *store, const ptd_retention *retention);

/* Removes prunable bundles until the limits hold. The newest is removed only for its age, and none for a
 * floor that is out of reach. */
void ptd_store_prune(ptd_store *store, const ptd_retention *retention, ptd_prune_result *ret);

/* Prunes so that the floor holds after a bundle is written, whose entry has its label. If that cannot be
 * done, removes nothing and returns -ENOSPC. A repeat displaces only other repeats. */
int ptd_store_make_room(ptd_store *store, const ptd_retention *retention, const ptd_bundle *bundle,
                        const ptd_store_entry *entry, uint64_t *n_removed);
