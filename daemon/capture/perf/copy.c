#include "daemon/capture/perf/copy.h"

#include <sys/mman.h>

#include "daemon/capture/host/system.h"

int ptd_copy_reserve(ptd_blob *blob, size_t size) {
        void *memory = mmap(NULL, PTD_MAX(size, 1), PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

        if (memory == MAP_FAILED)
                return -ENOMEM;
        *blob = (ptd_blob){ .storage = PTD_BLOB_MAPPED, .data = memory, .size = PTD_MAX(size, 1) };
        return 0;
}

void ptd_copy_trim(ptd_blob *blob, size_t size) {
        size_t kept = ptd_round_to_pages(size), mapped = ptd_round_to_pages(blob->size);

        if (kept < mapped)
                munmap((uint8_t *) blob->data + kept, mapped - kept);
        blob->size = size;
        if (size == 0)
                *blob = (ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = (const uint8_t *) "" };
}

void ptd_copy_from_ring(void *to, const uint8_t *ring, size_t ring_size, uint64_t position, size_t count) {
        size_t offset = position & (ring_size - 1), first = PTD_MIN(count, ring_size - offset);

        memcpy(to, ring + offset, first);
        memcpy((uint8_t *) to + first, ring, count - first);
}
