/* The state of the parser, for its own files. */
#pragma once

#include "lib/decode/packets/parsed.h"
#include "lib/format/packet.h"

#define PTD_NO_DECISION UINT32_MAX

typedef enum ptd_tracing {
        PTD_TRACING_OFF,
        PTD_TRACING_ON,
        PTD_TRACING_INTERRUPTED, /* a FUP has said where; the next packet says where to */
        PTD_TRACING_OVERFLOWED,
} ptd_tracing;

typedef struct ptd_parser {
        ptd_parsed_segment *parsed;
        const ptd_parse_options *options;
        const uint8_t *packet, *next, *end, *readable_end;
        const uint8_t *skims_from; /* what lies before it is read packet by packet */
        int error;

        ptd_tracing tracing;
        size_t open; /* the stretch that is being read, unless tracing is off */
        uint64_t last_address;
        uint8_t mode;
        bool mode_pending, fup_is_owned, in_header;
        bool follows;     /* for the next stretch */
        bool provisional; /* the open stretch began at a FUP, which errata can make spurious */

        ptd_packet_clock clock;
        uint64_t restart_tsc;
        uint32_t tick_decision; /* of the last tick, if a later one may replace it */
        size_t unbounded;       /* the first stretch that waits for a reading */
        size_t unjumped;        /* the first stretch since the clock last jumped back */
        unsigned readings_while_off;
        size_t after_overflow; /* the first stretch after an overflow since the last TSC packet, or 0 */
        bool carries_clock;    /* from the segment before, as the header's TSC is out of date */
        bool saw_mtc, dropped_mtc;
        bool saw_cyc; /* and they can be read */
} ptd_parser;

static inline bool ptd_parser_is_tracing(const ptd_parser *r) {
        return r->tracing == PTD_TRACING_ON || r->tracing == PTD_TRACING_INTERRUPTED;
}

/* NULL if memory is short, which also ends the parsing. */
ptd_stretch *ptd_parser_add_stretch(ptd_parser *r, ptd_stretch_kind kind);

/* Moves on through the commonest packets, while tracing is on. */
void ptd_parser_skim(ptd_parser *r);
void ptd_parser_skim_wide(ptd_parser *r);

/* Of the ticks between two decisions, only the last is kept. */
static inline void ptd_parser_tick(ptd_parser *r, uint64_t tsc) {
        ptd_parsed_segment *s = r->parsed;

        if (s->n_ticks > 0)
                tsc = PTD_MAX(tsc, s->ticks[s->n_ticks - 1].tsc);
        s->n_ticks += r->tick_decision != s->n_decisions;
        s->ticks[s->n_ticks - 1] = (ptd_tick){ .tsc = tsc, .decision = s->n_decisions };
        r->tick_decision = s->n_decisions;
}

/* For the TSC packet at r->packet, or the first after it. Returns whether it gave a reading. */
bool ptd_parser_tsc(ptd_parser *r, uint64_t payload);
void ptd_parser_tma(ptd_parser *r, uint64_t payload);
void ptd_parser_mtc(ptd_parser *r, uint64_t payload);
void ptd_parser_cyc(ptd_parser *r, const ptd_packet *packet);
void ptd_parser_drop_false_deadlines(ptd_parser *r);
