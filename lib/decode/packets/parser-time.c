/* Turns timing packets into ticks, and into bounds for the stretches. */
#include "lib/decode/packets/parser.h"

static void bound(ptd_interval *interval, const ptd_parser *r) {
        interval->until = PTD_MAX(r->clock.reading, interval->from);
}

/* A reading is the upper bound for all that happened since the one before. That may be later than an MTC was
 * due, since the hardware drops those when it is busy. */
static void bound_stretches(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;

        for (size_t i = r->unbounded; i < s->n_stretches; i++) {
                ptd_stretch *stretch = &s->stretches[i];
                bool running = ptd_parser_is_tracing(r) && i == r->open;

                if (!PTD_EXCHANGE(stretch->dated, true)) {
                        /* A header's TSC that is not followed by its MTC may be out of date. */
                        if (stretch->from_psb && r->saw_mtc && r->clock.reading > stretch->began.until)
                                stretch->running_tsc = 0;
                        bound(&stretch->began, r);
                        if (running && stretch->running_tsc == 0)
                                stretch->running_tsc = r->clock.reading;
                }
                if (!running)
                        bound(&stretch->ended, r);
        }
        r->unbounded = s->n_stretches;
}

/* An MTC has eight bits, so a long overflow can hide whole rounds of them. The next TSC shows that, but not
 * in which overflow it happened. */
static void doubt_times_since_overflow(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;

        for (size_t i = r->after_overflow; i < s->n_stretches; i++) {
                s->stretches[i].running_tsc = 0;
                s->stretches[i].dated = true;
                s->stretches[i].began.until = s->stretches[i].ended.until = r->clock.reading;
        }
        s->clock_wrapped = true;
}

static PTD_ALWAYS_INLINE void tick_at_reading(ptd_parser *r, uint64_t deadline_before) {
        uint64_t tsc = r->clock.reading;

        /* The first reading after tracing stopped ends the time of the last instructions, and the last one
         * before it goes on starts the time of the next. Those between are of no use. */
        if (!ptd_parser_is_tracing(r) && r->readings_while_off++ == 0) {
                r->tick_decision = PTD_NO_DECISION;
                ptd_parser_tick(r, r->saw_mtc ? PTD_MIN(tsc, deadline_before) : tsc);
                r->tick_decision = PTD_NO_DECISION;
        }
        ptd_parser_tick(r, tsc);
}

static void add_jump(ptd_parser *r, uint64_t from_tsc) {
        ptd_stretch *jump = ptd_parser_add_stretch(r, PTD_STRETCH_CLOCK_JUMP);

        r->parsed->clock_jumped = true;
        if (jump)
                jump->jumped_from_tsc = from_tsc;
        /* Only now is it known that the times so far may come again. */
        for (size_t i = r->unjumped; i + 1 < r->parsed->n_stretches; i++)
                r->parsed->stretches[i].rewound_tsc = r->clock.reading;
        r->unjumped = r->parsed->n_stretches;
}

bool ptd_parser_tsc(ptd_parser *r, uint64_t payload) {
        uint64_t deadline = r->clock.deadline, reading = r->clock.reading;
        bool wrapped = r->after_overflow != 0 && ptd_clock_missed_round(&r->clock, payload);

        if (PTD_EXCHANGE(r->carries_clock, false) ||
            ptd_clock_overtaken(&r->clock, payload, r->packet, r->readable_end)) {
                ptd_parser_tick(r, reading);
                return false;
        }

        if (ptd_clock_tsc(&r->clock, payload))
                add_jump(r, deadline != PTD_NEVER ? deadline : reading);
        if (!ptd_parser_is_tracing(r) && r->restart_tsc == 0)
                r->restart_tsc = r->clock.reading;

        bound_stretches(r);
        if (wrapped)
                doubt_times_since_overflow(r);
        r->after_overflow = 0;
        tick_at_reading(r, deadline);
        return true;
}

void ptd_parser_mtc(ptd_parser *r, uint64_t payload) {
        uint64_t deadline = r->clock.deadline;

        if (ptd_clock_mtc(&r->clock, payload)) {
                r->saw_mtc = true;
                r->dropped_mtc |= r->clock.reading > deadline;
                if (PTD_UNLIKELY(r->unbounded < r->parsed->n_stretches))
                        bound_stretches(r);
                tick_at_reading(r, deadline);
        }
}

void ptd_parser_cyc(ptd_parser *r, const ptd_packet *packet) {
        if (r->options->skd007 && ptd_packet_hides_overflow(packet, r->packet, r->end)) {
                r->next--;
                return;
        }

        r->clock.cycles += packet->payload;
        r->saw_cyc = r->clock.reading != 0 && r->clock.tsc_per_cycle != 0;
        if (r->saw_cyc)
                ptd_parser_tick(r, ptd_clock_estimate(&r->clock));
}

void ptd_parser_tma(ptd_parser *r, uint64_t payload) {
        /* Erratum SKZ84: a TMA may be garbled, and then it is a byte longer. */
        if (r->options->skz84 && !r->in_header && (payload & PTD_TMA_RESERVED_BITS))
                r->next = PTD_MIN(r->next + 1, r->end);
        else
                ptd_clock_tma(&r->clock, payload);
}

/* A TMA promises MTC packets. Where none came, or some were dropped, its deadline means nothing. */
void ptd_parser_drop_false_deadlines(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;

        if (r->saw_mtc && !r->dropped_mtc)
                return;
        PTD_FOREACH(stretch, s->stretches, s->n_stretches)
                if (!stretch->dated)
                        stretch->began.until = stretch->ended.until = PTD_NEVER;
}
