/* What the store knows of one bundle, and the label inside the bundle that it knows it from. */
#pragma once

#include <limits.h>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/map.h"
#include "lib/bundle/bundle.h"

typedef struct ptd_store_entry {
        char name[NAME_MAX + 1];
        uint64_t time_ns; /* since 1970 */
        uint64_t size_bytes;
        bool keep;
        yajl_val label; /* what the daemon noted when it wrote the bundle; NULL if it did not write it */
} ptd_store_entry;

/* Gives a new entry its label, and yields that as a file for the bundle. */
int ptd_store_entry_label(ptd_store_entry *entry, const ptd_bundle *bundle, ptd_blob *ret);

/* -ENOENT if the directory is no bundle. */
int ptd_store_entry_load(int store_fd, const char *name, ptd_store_entry *ret);
void ptd_store_entry_clear(ptd_store_entry *entry);
/* As the interface's Bundle. */
void ptd_store_entry_write(const char *store_path, const ptd_store_entry *entry, ptd_json *json,
                           const char *key);

/* The bytes in a directory of the store. With seen, files that are in that map of inodes count for nothing,
 * and the others are added to it. */
uint64_t ptd_store_measure(int store_fd, const char *name, ptd_map *seen);
