/* Turns timing packets into ticks, and into bounds for the stretches. */
#include "lib/decode/packets/parser.h"

/* Of the ticks between two decisions, only the last is kept. */
void ptd_parser_tick(ptd_parser *r, uint64_t tsc) {
        ptd_parsed_segment *s = r->parsed;

        if (s->n_ticks > 0)
                tsc = PTD_MAX(tsc, s->ticks[s->n_ticks - 1].tsc);
        if (r->tick_decision != s->n_decisions)
                s->n_ticks++;
        s->ticks[s->n_ticks - 1] = (ptd_tick){ .tsc = tsc, .decision = s->n_decisions };
        r->tick_decision = s->n_decisions;
}

static void bound(ptd_interval *interval, const ptd_parser *r, bool trusts_deadline) {
        if (!trusts_deadline || r->clock.reading < interval->until)
                interval->until = PTD_MAX(r->clock.reading, interval->from);
}

/* A reading is the upper bound for all that happened since the one before. */
static void bound_stretches(ptd_parser *r, bool trusts_deadline) {
        ptd_parsed_segment *s = r->parsed;

        for (size_t i = r->unbounded; i < s->n_stretches; i++) {
                ptd_stretch *stretch = &s->stretches[i];
                bool running = ptd_parser_is_tracing(r) && i == r->open;

                if (!PTD_EXCHANGE(stretch->dated, true)) {
                        bound(&stretch->began, r, trusts_deadline);
                        if (running && stretch->running_tsc == 0 && r->clock.reading <= stretch->began.until)
                                stretch->running_tsc = r->clock.reading;
                }
                if (!running)
                        bound(&stretch->ended, r, trusts_deadline);
        }
        r->unbounded = s->n_stretches;
}

static void tick_at_reading(ptd_parser *r, uint64_t deadline_before) {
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

void ptd_parser_tsc(ptd_parser *r, uint64_t payload) {
        uint64_t deadline = r->clock.deadline, reading = r->clock.reading;

        if (ptd_clock_tsc(&r->clock, payload)) {
                ptd_stretch *jump = ptd_parser_add_stretch(r, PTD_STRETCH_CLOCK_JUMP);

                r->parsed->clock_jumped = true;
                if (jump)
                        jump->jumped_from_tsc = deadline != PTD_NEVER ? deadline : reading;
                /* Only now is it known that the times so far may come again. */
                for (size_t i = r->unjumped; i + 1 < r->parsed->n_stretches; i++)
                        r->parsed->stretches[i].rewound_tsc = r->clock.reading;
                r->unjumped = r->parsed->n_stretches;
        }
        if (!ptd_parser_is_tracing(r) && r->restart_tsc == 0)
                r->restart_tsc = r->clock.reading;

        /* If the MTC packets broke off, tracing was disabled before the next was due. */
        bound_stretches(r, r->saw_mtc && !ptd_parser_is_tracing(r));
        tick_at_reading(r, deadline);
}

void ptd_parser_mtc(ptd_parser *r, uint64_t payload) {
        uint64_t deadline = r->clock.deadline;

        if (ptd_clock_mtc(&r->clock, payload)) {
                r->saw_mtc = true;
                /* One that comes late shows that the hardware dropped some. */
                bound_stretches(r, false);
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

/* A TMA promises MTC packets. Where none came, its deadline means nothing. */
void ptd_parser_drop_false_deadlines(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;

        if (r->saw_mtc)
                return;
        PTD_FOREACH(stretch, s->stretches, s->n_stretches)
                if (!stretch->dated)
                        stretch->began.until = stretch->ended.until = PTD_NEVER;
}
