/* Telling a repeat from news, without symbols, and limiting the rate of each. */
#pragma once

#include "daemon/base/ratelimit.h"
#include "lib/bundle/bundle.h"

/* For an event without a shape. Equal for reasons that differ only in their numbers, and never 0. */
uint64_t ptd_trigger_signature(const ptd_trigger_record *trigger);

/* Crashes with ever new signatures, as from corrupt memory, may take this many bursts in an interval. */
#define PTD_SIGNATURE_BURSTS 10

/* The limits of one trigger. Zeroed is fresh. */
typedef struct ptd_trigger_limits {
        struct ptd_signature_limit {
                uint64_t signature;
                ptd_ratelimit limit;
        } signatures[64];
        ptd_ratelimit firsts, repeats; /* over all signatures, so that repeats cannot crowd out a first */
} ptd_trigger_limits;

/* Each signature has a burst of its own. */
bool ptd_trigger_limits_allow(ptd_trigger_limits *limits, uint64_t signature, uint64_t burst,
                              uint64_t interval_ns, uint64_t now_ns);
