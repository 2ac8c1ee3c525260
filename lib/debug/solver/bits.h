/* A 64-bit value of which only some bits are known. */
#pragma once

#include "lib/base/macro.h"

typedef struct ptd_bits {
        uint64_t value; /* 0 in the unknown bits */
        uint64_t known;
} ptd_bits;

/* The lowest so many bits, up to 64. */
static inline uint64_t ptd_low_bits(unsigned width) {
        return width >= 64 ? UINT64_MAX : (UINT64_C(1) << width) - 1;
}

static inline ptd_bits ptd_bits_exact(uint64_t value) {
        return (ptd_bits){ value, UINT64_MAX };
}

static inline bool ptd_bits_have(ptd_bits bits, unsigned width) {
        return (~bits.known & ptd_low_bits(width)) == 0;
}

/* The largest number that the low bits can be. The smallest is their value. */
static inline uint64_t ptd_bits_max(ptd_bits bits, unsigned width) {
        return (bits.value | ~bits.known) & ptd_low_bits(width);
}

static inline int64_t ptd_sign_extend(uint64_t value, unsigned width) {
        return (int64_t) (value << (64 - width)) >> (64 - width);
}
