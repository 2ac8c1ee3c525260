/* Memory that a ring is copied into. It is faulted in beforehand, so that the ring stands still no longer
 * than memcpy() takes, and it goes back to the kernel when freed. */
#pragma once

#include "lib/base/blob.h"

int ptd_copy_reserve(ptd_blob *blob, size_t size);
/* Keeps the first size bytes. The blob stays present even if that is none. */
void ptd_copy_trim(ptd_blob *blob, size_t size);

/* Copies count bytes from a ring, starting at any position and wrapping round. */
void ptd_copy_from_ring(void *to, const uint8_t *ring, size_t ring_size, uint64_t position, size_t count);
