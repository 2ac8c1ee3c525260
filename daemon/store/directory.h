/* The state directory, and keeping the index and the pool true to what is in it. People rename, copy and
 * remove bundles behind the daemon's back. All of this belongs on the worker once the daemon runs. */
#pragma once

#include <sys/stat.h>

#include "daemon/store/index.h"
#include "lib/bundle/pool.h"

#define PTD_STORE_POOL ".modules"
#define PTD_STORE_TEMPORARY_PREFIX ".ptd-temporary-"

typedef struct ptd_store {
        int fd;
        char *path; /* absolute; any thread may read it */
        char *pool_path;
        ptd_module_pool pool;
        ptd_store_index index;
        struct stat indexed; /* the directory when the index was last true; or zero */
        bool stale;          /* it is known not to be */
        int index_error;     /* why bundles were left out when it was last brought up to date */
} ptd_store;

/* Creates the directory if need be, and removes what a killed daemon left in it. The store must not move. */
int ptd_store_open(ptd_store *store, const char *path, ptd_error *err);
void ptd_store_close(ptd_store *store);

/* Whatever uses the store begins with this. If the directory was removed or replaced, makes it again and
 * turns to that. If somebody else has changed it, or it is stale, brings the index up to date. */
int ptd_store_begin(ptd_store *store, ptd_error *err);
/* Notes that the changes since then were the daemon's own. */
void ptd_store_end(ptd_store *store);

/* A hidden name that is free. The next daemon removes whatever has such a name. */
void ptd_store_make_scratch_name(const ptd_store *store, const char *prefix, char name[NAME_MAX + 1]);
bool ptd_store_has(const ptd_store *store, const char *name);

/* Measures a bundle that has appeared and, unless it is temporary, indexes it and makes it "last". */
void ptd_store_add(ptd_store *store, ptd_store_entry *entry);
/* Removes a directory that is known to be the daemon's, and the modules that only it used. */
int ptd_store_delete(ptd_store *store, const char *name);

uint64_t ptd_store_free_bytes(const ptd_store *store);
