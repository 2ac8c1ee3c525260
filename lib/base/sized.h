/* Public structs that begin with their own size, so that a program and libptd may be of different ages. */
#pragma once

#include "lib/base/error.h"

/* Copies a caller's options, which may be NULL, into ours, which are zeroed. Fields that we do not know must
 * be zero. */
static inline int ptd_sized_read(const void *theirs, void *ours, size_t our_size, const char *type,
                                 ptd_error *err) {
        size_t size;

        if (!theirs)
                return 0;
        size = *(const size_t *) theirs;
        if (size < sizeof(size))
                return ptd_error_set(err, -EINVAL, "Set the size field of %s", type);
        for (size_t i = our_size; i < size; i++)
                if (((const uint8_t *) theirs)[i] != 0)
                        return ptd_error_set(err, -E2BIG, "An option is newer than this libptd; update it");
        memcpy(ours, theirs, PTD_MIN(size, our_size));
        return 0;
}

/* Fills a caller's struct as far as it goes. Fields that we do not know become zero. */
static inline int ptd_sized_write(void *theirs, const void *ours, size_t our_size) {
        size_t size = *(const size_t *) theirs;

        if (size < sizeof(size))
                return -EINVAL;
        memset(theirs, 0, size);
        memcpy(theirs, ours, PTD_MIN(size, our_size));
        *(size_t *) theirs = size;
        return 0;
}
