/* The kernel's conversion between the TSC and perf's clock, from struct perf_event_mmap_page. */
#pragma once

#include <stdint.h>

/* A TSC packet holds only these bits. */
#define PTD_TSC_PACKET_MASK ((UINT64_C(1) << 56) - 1)

/* As an upper bound of a time, on either clock: none is known. */
#define PTD_NEVER UINT64_MAX

/* For sorting times, or lengths of time. */
static inline int ptd_compare_times(const void *a, const void *b) {
        uint64_t x = *(const uint64_t *) a, y = *(const uint64_t *) b;

        return (x > y) - (x < y);
}

typedef struct ptd_tsc_conversion {
        uint64_t mult; /* 0 where there is no conversion */
        uint64_t shift;
        uint64_t zero;
} ptd_tsc_conversion;

/* Both wrap modulo 2^64, as the kernel's arithmetic does. */
static inline uint64_t ptd_tsc_to_ns(const ptd_tsc_conversion *c, uint64_t tsc) {
        uint64_t low = tsc & ((UINT64_C(1) << c->shift) - 1);

        return c->zero + (tsc >> c->shift) * c->mult + ((low * c->mult) >> c->shift);
}

static inline uint64_t ptd_ns_to_tsc(const ptd_tsc_conversion *c, uint64_t ns) {
        uint64_t elapsed = ns - c->zero;

        return ((elapsed / c->mult) << c->shift) + ((elapsed % c->mult) << c->shift) / c->mult;
}

/* The TSC nearest to a reference that ends in the bits of a TSC packet. */
static inline uint64_t ptd_tsc_from_packet(uint64_t low_bits, uint64_t reference) {
        const uint64_t range = PTD_TSC_PACKET_MASK + 1;
        uint64_t tsc = (reference & ~PTD_TSC_PACKET_MASK) | low_bits;

        if (tsc > reference && tsc - reference > range / 2 && tsc >= range)
                return tsc - range;
        if (tsc < reference && reference - tsc > range / 2)
                return tsc + range;
        return tsc;
}
