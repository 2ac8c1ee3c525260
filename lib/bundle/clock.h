/* Follows the TSC through the timing packets of a stream. */
#pragma once

#include "lib/base/bisect.h"
#include "lib/bundle/bundle.h"

/* What the bundle says about its clocks. */
typedef struct ptd_timing {
        ptd_tsc_conversion conversion;
        uint64_t reference_tsc; /* supplies the 8 bits that a TSC packet lacks; 0 if unknown */
        uint64_t tsc_per_ctc;   /* with 32 bits of fraction; 0 if MTC packets cannot be read */
        unsigned mtc_period;
        uint64_t nominal_ratio;
        uint64_t tsc_offset; /* is added to TSC packets, where they are not on the clock of the conversion */
        uint64_t doubt_ns;   /* how far that correction may be off, either way */
} ptd_timing;

/* last_switch_ns helps to date a bundle that has no reference TSC. */
ptd_timing ptd_timing_of(const ptd_bundle *bundle, uint64_t last_switch_ns);
uint64_t ptd_timing_whole_tsc(const ptd_timing *timing, uint64_t low_bits);

/* Keeps 0, which is unknown, and PTD_NEVER. */
static inline uint64_t ptd_timing_ns(const ptd_timing *timing, uint64_t tsc) {
        if (tsc == 0 || tsc == PTD_NEVER)
                return tsc;
        return timing->conversion.mult ? ptd_tsc_to_ns(&timing->conversion, tsc) : 0;
}

typedef struct ptd_packet_clock {
        const ptd_timing *timing;
        uint64_t reading;  /* of the last TSC or MTC packet: the time is no earlier. 0 before the first. */
        uint64_t deadline; /* when the next MTC is due: the time is no later. Or PTD_NEVER. */

        bool aligned;      /* a TMA has tied the MTC packets to the TSC */
        uint64_t base_tsc; /* at the MTC before that TMA */
        uint64_t periods;  /* since then */
        unsigned mtc, mtc_mask;
        bool skewed; /* the last TSC packet was left out for not fitting its own TMA */

        uint64_t cycles;        /* since the reading */
        uint64_t tsc_per_cycle; /* with 16 bits of fraction; 0 if CYC packets cannot be read */
} ptd_packet_clock;

static inline ptd_packet_clock ptd_clock_start(const ptd_timing *timing) {
        return (ptd_packet_clock){ .timing = timing, .deadline = PTD_NEVER };
}

/* Whether MTC packets have overtaken a TSC packet by more than their period. It is then left out, and the
 * clock goes on by them. The packets from `from` on, of which it is the first TSC, tell that from a small
 * jump back. */
bool ptd_clock_overtaken(ptd_packet_clock *clock, uint64_t payload, const uint8_t *from, const uint8_t *end);
/* Whether the TSC in the header at psb is overtaken, and if so the clock there. older is the PSB before. */
bool ptd_clock_carry(const ptd_timing *timing, const uint8_t *older, const uint8_t *psb, const uint8_t *end,
                     ptd_packet_clock *ret);
/* Whether a TSC packet is ahead of the clock by about whole rounds of the MTC's eight bits. */
bool ptd_clock_missed_round(const ptd_packet_clock *clock, uint64_t payload);
/* Returns whether the clock jumped back. */
bool ptd_clock_tsc(ptd_packet_clock *clock, uint64_t payload);
void ptd_clock_tma(ptd_packet_clock *clock, uint64_t payload);
/* Returns whether that gave a reading. */
bool ptd_clock_mtc(ptd_packet_clock *clock, uint64_t payload);
void ptd_clock_cbr(ptd_packet_clock *clock, uint64_t payload);

/* The reading, refined by the cycles since. Good for showing, but no bound. */
static inline uint64_t ptd_clock_estimate(const ptd_packet_clock *clock) {
        uint64_t tsc = clock->reading + ((clock->cycles * clock->tsc_per_cycle) >> 16);

        return PTD_MIN(tsc, clock->deadline);
}
