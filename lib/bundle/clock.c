#include "lib/bundle/clock.h"

#include "lib/format/packet.h"

/* How far MTC packets may overtake a TSC packet. perf allows as much. */
#define SLIP_LIMIT_TSC 0x10000
#define LOOK_AHEAD_BYTES 4096
#define MTC_ROUND 256
/* Periods by which a reading may trail the time, with MTC packets that were dropped. */
#define MTC_LAG 16

ptd_timing ptd_timing_of(const ptd_bundle *bundle, uint64_t last_switch_ns) {
        uint64_t numerator = bundle->timing.tsc_ctc_numerator;
        uint64_t denominator = bundle->timing.tsc_ctc_denominator;
        uint64_t end_ns = bundle->recording.end_ns ? bundle->recording.end_ns : last_switch_ns;
        ptd_timing timing = {
                .reference_tsc = bundle->timing.reference_tsc,
                .nominal_ratio = bundle->timing.nominal_ratio & 0xff,
        };

        if (bundle->conversion.shift < 64)
                timing.conversion = bundle->conversion;
        if (timing.reference_tsc == 0 && end_ns != 0 && timing.conversion.mult != 0)
                timing.reference_tsc = ptd_ns_to_tsc(&timing.conversion, end_ns);

        if (denominator != 0 && denominator <= UINT32_MAX && numerator <= UINT32_MAX &&
            bundle->timing.mtc_period <= 15) {
                /* Rounded up, so that products which are whole come out whole. */
                timing.tsc_per_ctc = ((numerator << 32) + denominator - 1) / denominator;
                timing.mtc_period = bundle->timing.mtc_period;
        }
        return timing;
}

uint64_t ptd_timing_whole_tsc(const ptd_timing *timing, uint64_t low_bits) {
        return ptd_tsc_from_packet((low_bits + timing->tsc_offset) & PTD_TSC_PACKET_MASK,
                                   timing->reference_tsc);
}

static uint64_t ctc_to_tsc(const ptd_timing *timing, uint64_t ctc) {
        return (uint64_t) (((unsigned __int128) ctc * timing->tsc_per_ctc) >> 32);
}

static uint64_t time_of_period(const ptd_packet_clock *clock, uint64_t period) {
        return clock->base_tsc + ctc_to_tsc(clock->timing, period << clock->timing->mtc_period);
}

static uint64_t period_tsc(const ptd_timing *timing) {
        return PTD_MAX(ctc_to_tsc(timing, 1U << timing->mtc_period), 1);
}

/* With long periods, the TMA's 16 bits hold only part of an MTC's 8. */
static unsigned tma_mask(const ptd_timing *timing) {
        return (0xffffU >> timing->mtc_period) & 0xff;
}

/* A TSC packet, its TMA, and the first MTC after them. */
typedef struct tsc_sequel {
        uint64_t tsc;
        unsigned tma_mtc, mtc; /* the one that the TMA says was the last, and the one that came */
        bool has_tsc, has_tma, has_mtc;
        bool too_far; /* to look for the MTC */
} tsc_sequel;

static tsc_sequel read_sequel(const ptd_timing *timing, const uint8_t *p, const uint8_t *end) {
        const uint8_t *limit = p + PTD_MIN(end - p, LOOK_AHEAD_BYTES);
        tsc_sequel found = {};

        while (p < limit && !found.has_mtc) {
                ptd_packet packet = ptd_packet_read(p, end);

                if (packet.type == PTD_PACKET_BAD || packet.type == PTD_PACKET_CUT ||
                    (packet.type == PTD_PACKET_TSC && found.has_tsc))
                        return found;
                if (packet.type == PTD_PACKET_TSC) {
                        found.tsc = packet.payload;
                        found.has_tsc = true;
                } else if (packet.type == PTD_PACKET_TMA && found.has_tsc) {
                        found.tma_mtc = (packet.payload & 0xffff) >> timing->mtc_period;
                        found.has_tma = true;
                } else if (packet.type == PTD_PACKET_MTC && found.has_tma) {
                        found.mtc = packet.payload;
                        found.has_mtc = true;
                }
                p += packet.size;
        }
        found.too_far = !found.has_mtc && p < end;
        return found;
}

/* Whether two counts of periods are at most one apart, as far as a TMA tells. */
static bool is_near(const ptd_timing *timing, uint64_t a, uint64_t b) {
        return ((a - b + 1) & tma_mask(timing)) <= 2;
}

bool ptd_clock_overtaken(ptd_packet_clock *clock, uint64_t payload, const uint8_t *from,
                         const uint8_t *end) {
        const ptd_timing *timing = clock->timing;
        uint64_t tsc = ptd_timing_whole_tsc(timing, payload), behind = clock->reading - tsc;
        unsigned mask = tma_mask(timing);
        tsc_sequel next;

        if (!clock->aligned || tsc >= clock->reading || behind <= period_tsc(timing) ||
            behind > SLIP_LIMIT_TSC)
                return false;

        next = read_sequel(timing, from, end);
        if (next.has_tma && !is_near(timing, clock->mtc - next.tma_mtc, behind / period_tsc(timing))) {
                /* The crystal ran on. If the next TSC is behind it too, the TSC was set back. */
                if (PTD_EXCHANGE(clock->skewed, true))
                        return false;
        } else if (next.has_mtc ? ((next.mtc - next.tma_mtc) & mask) <=
                                          PTD_MAX((clock->mtc - next.tma_mtc) & mask, 1)
                                : clock->periods == 0)
                return false; /* The crystal went back too, or no MTC has come that could overtake. */

        clock->deadline = PTD_NEVER;
        return true;
}

/* Whether the packets around a header give no hint that its TSC is out of date, which spares reading all
 * before it. */
static bool looks_current(const ptd_timing *timing, const uint8_t *older, const uint8_t *psb,
                          const uint8_t *end) {
        tsc_sequel now = read_sequel(timing, psb, end), before;
        unsigned __int128 elapsed_ctc;

        if (!now.has_tma)
                return true;
        if (!now.too_far && (!now.has_mtc || ((now.mtc - now.tma_mtc) & tma_mask(timing)) > 1))
                return false;

        before = read_sequel(timing, older, psb);
        elapsed_ctc = ((unsigned __int128) ((now.tsc - before.tsc) & PTD_TSC_PACKET_MASK) << 32) /
                      timing->tsc_per_ctc;
        return is_near(timing, now.tma_mtc - before.tma_mtc, (uint64_t) (elapsed_ctc >> timing->mtc_period));
}

bool ptd_clock_carry(const ptd_timing *timing, const uint8_t *older, const uint8_t *psb, const uint8_t *end,
                     ptd_packet_clock *ret) {
        ptd_packet_clock clock = ptd_clock_start(timing);

        if (timing->tsc_per_ctc == 0 || looks_current(timing, older, psb, end))
                return false;

        for (const uint8_t *p = older; p < psb;) {
                ptd_packet packet = ptd_packet_read(p, psb);

                if (packet.type == PTD_PACKET_BAD)
                        return false;
                if (packet.type == PTD_PACKET_TSC && !ptd_clock_overtaken(&clock, packet.payload, p, end))
                        ptd_clock_tsc(&clock, packet.payload);
                else if (packet.type == PTD_PACKET_TMA)
                        ptd_clock_tma(&clock, packet.payload);
                else if (packet.type == PTD_PACKET_MTC)
                        ptd_clock_mtc(&clock, packet.payload);
                p += PTD_MIN(packet.size, (size_t) (psb - p));
        }

        if (!ptd_clock_overtaken(&clock, read_sequel(timing, psb, end).tsc, psb, end))
                return false;
        *ret = clock;
        return true;
}

bool ptd_clock_missed_round(const ptd_packet_clock *clock, uint64_t payload) {
        uint64_t tsc = ptd_timing_whole_tsc(clock->timing, payload), periods;

        if (!clock->aligned || tsc <= clock->reading)
                return false;
        periods = (tsc - clock->reading) / period_tsc(clock->timing) + 1;
        return periods >= MTC_ROUND && periods % MTC_ROUND <= MTC_LAG;
}

bool ptd_clock_tsc(ptd_packet_clock *clock, uint64_t payload) {
        uint64_t tsc = ptd_timing_whole_tsc(clock->timing, payload);
        /* A TSC is read a little before its packet is written, so an MTC may overtake it. */
        uint64_t slack = clock->aligned ? period_tsc(clock->timing) : 0;
        bool jumped = tsc < clock->reading && clock->reading - tsc > slack;

        clock->reading = tsc;
        clock->deadline = PTD_NEVER;
        clock->aligned = clock->skewed = false;
        clock->cycles = 0;
        return jumped;
}

void ptd_clock_tma(ptd_packet_clock *clock, uint64_t payload) {
        const ptd_timing *timing = clock->timing;
        unsigned ctc = payload & 0xffff, fast_counter = (payload >> 24) & 0x1ff;

        if (clock->reading == 0 || clock->aligned || timing->tsc_per_ctc == 0)
                return;

        clock->aligned = true;
        clock->base_tsc =
                clock->reading - fast_counter - ctc_to_tsc(timing, ctc & ((1U << timing->mtc_period) - 1));
        clock->periods = 0;
        clock->mtc = ctc >> timing->mtc_period;
        clock->mtc_mask = tma_mask(timing);
        clock->deadline = PTD_MAX(time_of_period(clock, 1), clock->reading);
}

bool ptd_clock_mtc(ptd_packet_clock *clock, uint64_t payload) {
        uint64_t tsc;

        if (!clock->aligned)
                return false;

        clock->periods += (payload - clock->mtc) & clock->mtc_mask;
        clock->mtc = payload;
        clock->mtc_mask = 0xff;
        clock->cycles = 0;

        tsc = time_of_period(clock, clock->periods);
        clock->reading = PTD_MAX(clock->reading, tsc);
        tsc = time_of_period(clock, clock->periods + 1);
        clock->deadline = PTD_MAX(clock->reading, tsc);
        return true;
}

void ptd_clock_cbr(ptd_packet_clock *clock, uint64_t payload) {
        unsigned ratio = payload & 0xff;

        clock->tsc_per_cycle = ratio ? (clock->timing->nominal_ratio << 16) / ratio : 0;
}
