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

typedef struct ptd_blob ptd_blob;

/* Tells a file, as it was at one time, from every other. Zero is unknown. */
typedef struct ptd_file_version {
        uint64_t device, inode, mtime_ns, ctime_ns;
} ptd_file_version;

/* Stands in for pread() and close() on a file whose file system may hang. read returns a negative errno. */
typedef struct ptd_blob_guard {
        ssize_t (*read)(const ptd_blob *blob, void *buffer, size_t size, uint64_t offset);
        void (*close)(int fd);
} ptd_blob_guard;

struct ptd_blob {
        ptd_blob_storage storage;
        const uint8_t *data;
        size_t size;
        int fd;
        const ptd_blob_guard *guard; /* for fd; may be NULL */
        uint64_t device;             /* of fd, for the guard */
        ptd_file_version version;    /* of the file that the bytes come from */
        char *path;                  /* as the description has it; the writer chooses its own */
};

static inline bool ptd_blob_present(const ptd_blob *blob) {
        return blob->storage != PTD_BLOB_ABSENT;
}

/* Maps a regular file, privately. Leaves blob->path alone. */
int ptd_blob_map(ptd_blob *blob, int dir_fd, const char *path);

/* -ENODATA if the blob or its file ends too soon, or cannot be read. */
int ptd_blob_read_at(const ptd_blob *blob, uint64_t offset, void *buffer, size_t size);

/* Gives the content to fn piece by piece, and stops at its first failure, or at one as above. */
typedef int (*ptd_blob_fn)(const uint8_t *data, size_t size, void *userdata);
int ptd_blob_read(const ptd_blob *blob, ptd_blob_fn fn, void *userdata);

int ptd_blob_checksum(const ptd_blob *blob, uint32_t *ret_crc32);

/* Lets go of the content and keeps the path. */
void ptd_blob_drop(ptd_blob *blob);
void ptd_blob_clear(ptd_blob *blob);
