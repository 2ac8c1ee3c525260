/* A directory in which each module is kept once, and hard-linked into the bundles that have it. A file in it
 * with one link is no longer used. The pool only saves space and reading, so none of this can fail. */
#pragma once

#include <sys/types.h>

#include "lib/base/blob.h"
#include "lib/base/map.h"

/* Set the path, which is borrowed, and leave the rest zero. */
typedef struct ptd_module_pool {
        const char *path;
        ptd_map by_inode;
        ptd_map by_version; /* of the files that were found to have a pooled one's bytes */
} ptd_module_pool;

void ptd_module_pool_clear(ptd_module_pool *pool);

/* The inode of the pool's copy, if the blob's version has been there before; or 0. Reads nothing. */
uint64_t ptd_module_pool_find(const ptd_module_pool *pool, const ptd_blob *blob);
/* Links that copy to the blob's path under dir_fd. */
bool ptd_module_pool_link(ptd_module_pool *pool, const ptd_blob *blob, int dir_fd, uint32_t *ret_crc);
/* For a blob that has been copied to its path: adds that file, or replaces it by an equal one of the pool.
 */
void ptd_module_pool_adopt(ptd_module_pool *pool, const ptd_blob *blob, uint32_t crc, int dir_fd,
                           mode_t directory_mode);

/* Removes one file if it is no longer used. */
void ptd_module_pool_release(ptd_module_pool *pool, uint64_t inode);
/* Does that for all, and learns of those that an earlier process added. */
void ptd_module_pool_collect(ptd_module_pool *pool);
