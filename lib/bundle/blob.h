/* The bytes of one file of a bundle, wherever they are. A zeroed blob is absent. */
#pragma once

#include "lib/base/error.h"

typedef enum ptd_blob_storage {
        PTD_BLOB_ABSENT,
        PTD_BLOB_BORROWED, /* data outlives the blob */
        PTD_BLOB_HEAP,     /* data is passed to free() */
        PTD_BLOB_MAPPED,   /* data is passed to munmap() */
        PTD_BLOB_FD,       /* for writing only: the first size bytes of fd, which is closed with the blob */
} ptd_blob_storage;

typedef struct ptd_blob {
        ptd_blob_storage storage;
        const uint8_t *data;
        size_t size;
        int fd;
        char *path; /* as the description has it; the writer chooses its own */
} ptd_blob;

static inline bool ptd_blob_present(const ptd_blob *blob) {
        return blob->storage != PTD_BLOB_ABSENT;
}

/* Maps a regular file, privately. Leaves blob->path alone. */
int ptd_blob_map(ptd_blob *blob, int dir_fd, const char *path);

/* Gives the content to fn piece by piece, and stops at its first failure. -ENODATA if a file is shorter
 * than the blob says, or cannot be read. */
typedef int (*ptd_blob_fn)(const uint8_t *data, size_t size, void *userdata);
int ptd_blob_read(const ptd_blob *blob, ptd_blob_fn fn, void *userdata);

int ptd_blob_checksum(const ptd_blob *blob, uint32_t *ret_crc32);

/* Lets go of the content and keeps the path. */
void ptd_blob_drop(ptd_blob *blob);
void ptd_blob_clear(ptd_blob *blob);
