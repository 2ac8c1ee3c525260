/* Gives a crash the signature of an earlier one with the same callers.
 *
 * Only unwinding tells return addresses from words that are left over, which differ from one crash to the
 * next, and the daemon parses no unwind tables. So the helper that explains the first bundle of a signature
 * also says where that one's return addresses were. */
#pragma once

#include "daemon/capture/trigger/crash-shape.h"

#define PTD_KNOWN_CRASHES 64

/* A zeroed one is empty. */
typedef struct ptd_known_crashes {
        struct ptd_known_crash {
                uint64_t signature, last_seen;
                bool unwound; /* so its shape has only the words that a repeat must have */
                ptd_crash_shape shape;
        } items[PTD_KNOWN_CRASHES];
        uint64_t n_seen;
} ptd_known_crashes;

/* Never 0. */
uint64_t ptd_known_crashes_sign(ptd_known_crashes *known, const ptd_crash_shape *shape);

/* Takes the addresses of a stack's return addresses, innermost first. whole says that it has no others. */
void ptd_known_crashes_learn(ptd_known_crashes *known, uint64_t signature, const uint64_t *addresses,
                             size_t count, bool whole);
