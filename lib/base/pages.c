#include "lib/base/pages.h"

#include <malloc.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * PTD_MIB)
/* So much of the heap comes in huge pages. A piece of a quarter of that gets its own mapping. */
#define WIDE_HEAP_BYTES (64 * PTD_MIB)
#define ALIGNMENT_BYTES 128

/* Lies before the pages. */
typedef struct page_header {
        void *mapping;
        size_t size_bytes;
} page_header;

void *ptd_pages_new(size_t size_bytes, size_t small_bytes) {
        size_t mapped_bytes = size_bytes + 2 * HUGE_PAGE_BYTES + ALIGNMENT_BYTES;
        uint8_t *mapping =
                mmap(NULL, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        uint8_t *pages, *huge;

        if (mapping == MAP_FAILED)
                return NULL;
        small_bytes = PTD_MIN(small_bytes, size_bytes);
        small_bytes += -small_bytes % ALIGNMENT_BYTES;
        huge = mapping + ALIGNMENT_BYTES + small_bytes;
        huge += -(uintptr_t) huge % HUGE_PAGE_BYTES;
        pages = huge - small_bytes;

        (void) madvise(huge, mapping + mapped_bytes - huge, MADV_HUGEPAGE);
        ((page_header *) pages)[-1] = (page_header){ mapping, mapped_bytes };
        return pages;
}

void ptd_pages_free(void *pages) {
        const page_header *header = pages;

        if (header)
                munmap(header[-1].mapping, header[-1].size_bytes);
}

void ptd_pages_widen_heap(void) {
        static void *volatile filler;
        uint8_t *start = sbrk(0);

        if (filler)
                return;
        mallopt(M_ARENA_MAX, 1);
        mallopt(M_MMAP_THRESHOLD, WIDE_HEAP_BYTES / 4);
        mallopt(M_TOP_PAD, WIDE_HEAP_BYTES);
        /* Makes the heap grow, and is never touched. What comes after it lies beyond the small pages. */
        filler = malloc(HUGE_PAGE_BYTES);
        start += -(uintptr_t) start % HUGE_PAGE_BYTES;
        if (start < (uint8_t *) sbrk(0))
                (void) madvise(start, (uint8_t *) sbrk(0) - start, MADV_HUGEPAGE);
}
