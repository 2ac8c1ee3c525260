/* A bundle as one .tar.zst file. */
#pragma once

#include "lib/bundle/bundle.h"

#define PTD_UNPACKED_MAX_BYTES (16 * PTD_GIB)
#define PTD_UNPACKED_MAX_ENTRIES 200000

/* Packs an opened bundle into the new file path. Its files go in unchanged, unless some lie outside its
 * directory: then a self-contained bundle is written first. Only binaries may come in that way.
 * extra, unless it is NULL, is one more file, named by its path. It comes first. */
int ptd_bundle_pack(ptd_bundle *bundle, const ptd_blob *extra, const char *path, ptd_error *err);
/* The same for a trusted bundle that held all its files when it was opened, even if its directory has gone
 * since. If bundle is NULL, the archive holds only the extra file. */
int ptd_bundle_pack_whole(ptd_bundle *bundle, const ptd_blob *extra, const char *path, ptd_error *err);

bool ptd_bundle_is_packed(int fd);
/* Reads only that extra file, as text for the caller to free. -ENOENT if the first file has another name. */
int ptd_bundle_read_extra(int fd, const char *name, size_t limit_bytes, char **ret);

/* Unpacks fd into an empty directory, and nowhere else. name is for messages. The caller frees the path of
 * the description. */
int ptd_bundle_unpack(int fd, const char *name, const char *directory, char **ret_description,
                      ptd_error *err);
