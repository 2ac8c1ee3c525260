/* What the store knows of one bundle, and the label inside the bundle that it knows it from. */
#pragma once

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/bundle/bundle.h"

typedef struct ptd_store_entry {
        char name[NAME_MAX + 1];
        uint64_t inode;   /* of its directory */
        uint64_t time_ns; /* since 1970 */
        uint64_t size_bytes;
        uint64_t signature; /* 0 if it has none */
        bool keep;
        yajl_val label; /* what the daemon noted when it wrote the bundle; NULL if it did not write it */
} ptd_store_entry;

/* Gives a new entry its label, and yields that as a file for the bundle. unit may be NULL. */
int ptd_store_entry_label(ptd_store_entry *entry, const ptd_bundle *bundle, const char *unit, ptd_blob *ret);

/* Leaves size_bytes 0. -ENOENT if the directory is no bundle. */
int ptd_store_entry_load(int store_fd, const char *name, ptd_store_entry *ret);
void ptd_store_entry_clear(ptd_store_entry *entry);
/* As the interface's Bundle. */
void ptd_store_entry_write(const char *store_path, const ptd_store_entry *entry, ptd_json *json,
                           const char *key);

/* What becomes known after a bundle is written. Zero changes nothing. */
typedef struct ptd_label_update {
        uint64_t repeats;           /* more triggers of its signature that were suppressed */
        uint64_t pruned_repeats;    /* more whose bundles were pruned */
        uint64_t first_ns, last_ns; /* when the earliest and the latest of them came, since 1970 */
        yajl_val summary;
} ptd_label_update;

/* Replaces the label in one step. */
int ptd_store_entry_update(int store_fd, const char *name, const ptd_label_update *update);

/* A file that has other links, such as a module of the pool. */
typedef struct ptd_shared_file {
        uint64_t inode, size_bytes;
} ptd_shared_file;

/* The space that a directory takes. */
typedef struct ptd_footprint {
        uint64_t own_bytes, total_bytes; /* without and with the shared files */
        ptd_shared_file *shared;
        size_t n_shared;
} ptd_footprint;

/* Adds to the footprint. What vanishes meanwhile or may not be read counts for nothing. */
int ptd_footprint_measure(ptd_footprint *footprint, int store_fd, const char *name);
int ptd_footprint_add_shared(ptd_footprint *footprint, uint64_t inode, uint64_t size_bytes);
void ptd_footprint_clear(ptd_footprint *footprint);
