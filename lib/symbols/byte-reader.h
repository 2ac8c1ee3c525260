/* Reads the numbers in those parts of DWARF that libdw leaves encoded. Past the end, they are 0. */
#pragma once

#include "lib/base/macro.h"

typedef struct ptd_byte_reader {
        const uint8_t *at, *end;
        uint64_t bias; /* added to a pointer into the data, gives its address */
        bool narrow;   /* a pointer has 32 bits */
        bool failed;
} ptd_byte_reader;

static inline uint64_t ptd_read_fixed(ptd_byte_reader *r, size_t size) {
        uint64_t value = 0;

        if (r->at > r->end || (size_t) (r->end - r->at) < size) {
                r->failed = true;
                return 0;
        }
        memcpy(&value, r->at, size);
        r->at += size;
        return value;
}

static inline uint64_t ptd_read_uleb128(ptd_byte_reader *r) {
        uint64_t value = 0;

        for (unsigned shift = 0; shift < 64; shift += 7) {
                uint64_t byte = ptd_read_fixed(r, 1);

                value |= (byte & 0x7f) << shift;
                if (!(byte & 0x80))
                        break;
        }
        return value;
}
