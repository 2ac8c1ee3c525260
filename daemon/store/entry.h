/* What the store knows of one bundle, and the label inside the bundle that it knows it from. */
#pragma once

#include "daemon/store/store.h"
#include "lib/base/file.h"
#include "lib/base/map.h"

/* Gives a new entry its label, and yields that as a file for the bundle. */
int ptd_store_entry_label(ptd_store_entry *entry, const ptd_bundle *bundle, ptd_blob *ret);

/* -ENOENT if the directory is no bundle. */
int ptd_store_entry_load(const ptd_store *store, const char *name, ptd_store_entry *ret);
void ptd_store_entry_clear(ptd_store_entry *entry);
/* As the interface's Bundle. */
void ptd_store_entry_write(const ptd_store *store, const ptd_store_entry *entry, ptd_json *json,
                           const char *key);

/* The bytes in a directory of the store. With seen, files that are in that map of inodes count for nothing,
 * and the others are added to it. */
uint64_t ptd_store_measure(const ptd_store *store, const char *name, ptd_map *seen);
