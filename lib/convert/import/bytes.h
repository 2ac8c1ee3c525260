/* A part of a file, which is read from the front. */
#pragma once

#include "lib/base/macro.h"

typedef struct ptd_bytes {
        const uint8_t *data;
        size_t size;
} ptd_bytes;

/* Moves the first size bytes to ret. False if there are fewer. */
bool ptd_bytes_split(ptd_bytes *bytes, uint64_t size, ptd_bytes *ret);
/* Copies the first size bytes to ret and drops them. False if there are fewer. */
bool ptd_bytes_take(ptd_bytes *bytes, void *ret, size_t size);
/* The string that the bytes start with, or NULL if it does not end among them. */
const char *ptd_bytes_string(ptd_bytes bytes);
