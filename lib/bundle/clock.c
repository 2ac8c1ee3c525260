#include "lib/bundle/clock.h"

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
        return ptd_tsc_from_packet(low_bits, timing->reference_tsc);
}

static uint64_t ctc_to_tsc(const ptd_timing *timing, uint64_t ctc) {
        return (uint64_t) (((unsigned __int128) ctc * timing->tsc_per_ctc) >> 32);
}

static uint64_t time_of_period(const ptd_packet_clock *clock, uint64_t period) {
        return clock->base_tsc + ctc_to_tsc(clock->timing, period << clock->timing->mtc_period);
}

bool ptd_clock_tsc(ptd_packet_clock *clock, uint64_t payload) {
        uint64_t tsc = ptd_timing_whole_tsc(clock->timing, payload);
        /* A TSC is read a little before its packet is written, so an MTC may overtake it. */
        uint64_t slack = clock->aligned ? ctc_to_tsc(clock->timing, 1U << clock->timing->mtc_period) : 0;
        bool jumped = tsc < clock->reading && clock->reading - tsc > slack;

        clock->reading = tsc;
        clock->deadline = PTD_NEVER;
        clock->aligned = false;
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
        /* With long periods, the TMA's 16 bits hold only part of an MTC's 8. */
        clock->mtc_mask = (0xffffU >> timing->mtc_period) & 0xff;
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
