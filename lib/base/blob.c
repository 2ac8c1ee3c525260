#include "lib/base/blob.h"

#include <sys/mman.h>
#include <zlib.h>

#include "lib/base/file.h"

#define PIECE_BYTES (256 * PTD_KIB)

int ptd_blob_map(ptd_blob *blob, int dir_fd, const char *path) {
        uint64_t size = 0;
        PTD_AUTO(ptd_closep) int fd = ptd_open_regular(dir_fd, path, &size);
        const void *data = "";

        if (fd < 0)
                return fd;

        /* Writable because libelf patches an image in memory when it relocates or decompresses. */
        if (size > 0)
                data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
        if (data == MAP_FAILED)
                return ptd_errno();

        ptd_blob_drop(blob);
        blob->storage = size > 0 ? PTD_BLOB_MAPPED : PTD_BLOB_BORROWED;
        blob->data = data;
        blob->size = size;
        return 0;
}

int ptd_blob_read_at(const ptd_blob *blob, uint64_t offset, void *buffer, size_t size) {
        if (offset > blob->size || size > blob->size - offset)
                return -ENODATA;
        if (blob->storage != PTD_BLOB_FD) {
                memcpy(buffer, blob->data + offset, size);
                return 0;
        }

        for (size_t done = 0; done < size;) {
                uint8_t *rest = (uint8_t *) buffer + done;
                ssize_t n = blob->guard ? blob->guard->read(blob, rest, size - done, offset + done)
                                        : pread(blob->fd, rest, size - done, offset + done);

                if (n <= 0)
                        return n == -ENOMEM ? -ENOMEM : -ENODATA;
                done += n;
        }
        return 0;
}

int ptd_blob_read(const ptd_blob *blob, ptd_blob_fn fn, void *userdata) {
        PTD_AUTO(ptd_freep) uint8_t *piece = NULL;

        if (blob->storage != PTD_BLOB_FD)
                return blob->size > 0 ? fn(blob->data, blob->size, userdata) : 0;

        piece = malloc(PIECE_BYTES);
        if (!piece)
                return -ENOMEM;

        for (size_t done = 0; done < blob->size; done += PIECE_BYTES) {
                size_t size = PTD_MIN(PIECE_BYTES, blob->size - done);
                int r = ptd_blob_read_at(blob, done, piece, size) ?: fn(piece, size, userdata);

                if (r < 0)
                        return r;
        }
        return 0;
}

static int add_to_checksum(const uint8_t *data, size_t size, void *userdata) {
        uint32_t *crc = userdata;

        *crc = crc32_z(*crc, data, size);
        return 0;
}

int ptd_blob_checksum(const ptd_blob *blob, uint32_t *ret_crc32) {
        uint32_t crc = 0;
        int r = ptd_blob_read(blob, add_to_checksum, &crc);

        if (r < 0)
                return r;
        *ret_crc32 = crc;
        return 0;
}

void ptd_blob_drop(ptd_blob *blob) {
        if (blob->storage == PTD_BLOB_HEAP)
                free((void *) blob->data);
        else if (blob->storage == PTD_BLOB_MAPPED)
                munmap((void *) blob->data, blob->size);
        else if (blob->storage == PTD_BLOB_FD && blob->guard)
                blob->guard->close(blob->fd);
        else if (blob->storage == PTD_BLOB_FD)
                close(blob->fd);
        *blob = (ptd_blob){ .path = blob->path };
}

void ptd_blob_clear(ptd_blob *blob) {
        ptd_blob_drop(blob);
        free(PTD_STEAL(blob->path));
}
