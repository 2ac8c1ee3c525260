#include "daemon/recording/signature.h"

#include <ctype.h>

#include "daemon/capture/trigger/crash-shape.h"

uint64_t ptd_trigger_signature(const ptd_trigger_record *trigger) {
        uint64_t hash = ptd_shape_mix(PTD_SHAPE_HASH_START, trigger->signal);

        for (const char *c = ptd_trigger_kind_name(trigger->kind); *c; c++)
                hash = ptd_shape_mix(hash, (uint8_t) *c);
        for (const char *c = trigger->reason ?: ""; *c; c++)
                if (trigger->kind == PTD_TRIGGER_FUNCTION || !isdigit((unsigned char) *c))
                        hash = ptd_shape_mix(hash, (uint8_t) *c);
        return hash ?: 1;
}

/* An unknown signature takes the place of the one whose interval began longest ago. */
static struct ptd_signature_limit *find_place(ptd_trigger_limits *limits, uint64_t signature) {
        struct ptd_signature_limit *oldest = limits->signatures;

        PTD_FOREACH(place, limits->signatures, PTD_ELEMENTS(limits->signatures))
                if (place->signature == signature)
                        return place;
                else if (place->limit.begin_ns < oldest->limit.begin_ns)
                        oldest = place;
        return oldest;
}

bool ptd_trigger_limits_allow(ptd_trigger_limits *limits, uint64_t signature, uint64_t burst,
                              uint64_t interval_ns, uint64_t now_ns) {
        struct ptd_signature_limit *place = find_place(limits, signature);
        ptd_ratelimit own = place->signature == signature ? place->limit : (ptd_ratelimit){ 0 };
        uint64_t ceiling = PTD_MIN(burst, UINT64_MAX / PTD_SIGNATURE_BURSTS) * PTD_SIGNATURE_BURSTS;

        if (!ptd_ratelimit_allows(&own, burst, interval_ns, now_ns) ||
            !ptd_ratelimit_allows(place->signature == signature ? &limits->repeats : &limits->firsts,
                                  ceiling, interval_ns, now_ns))
                return false;

        *place = (struct ptd_signature_limit){ .signature = signature, .limit = own };
        return true;
}
