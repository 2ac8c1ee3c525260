#include "lib/decode/survey.h"

#include "lib/decode/packet.h"

#define NONE UINT32_MAX

typedef enum tracing {
        TRACING_OFF,
        TRACING_ON,
        TRACING_INTERRUPTED, /* a FUP has said where; the next packet says where to */
        TRACING_OVERFLOWED,
} tracing;

typedef struct reader {
        ptd_survey *survey;
        const ptd_survey_options *options;
        const uint8_t *packet, *next, *end;
        int error;

        tracing tracing;
        size_t open; /* the stretch that is being read, unless tracing is off */
        uint64_t last_address;
        uint8_t mode;
        bool mode_pending, fup_is_owned, in_header;
        bool follows;     /* for the next stretch */
        bool provisional; /* the open stretch began at a FUP, which errata can make spurious */

        ptd_clock clock;
        uint64_t restart_tsc;
        uint32_t tick_decision; /* of the last tick, if a later one may replace it */
        size_t unbounded;       /* the first stretch that waits for a reading */
        size_t unjumped;        /* the first stretch since the clock last jumped back */
        unsigned readings_while_off;
        bool saw_mtc;
        bool saw_cyc; /* and they can be read */
} reader;

static ptd_stretch *open_stretch(reader *r) {
        return &r->survey->stretches[r->open];
}

static bool is_tracing(const reader *r) {
        return r->tracing == TRACING_ON || r->tracing == TRACING_INTERRUPTED;
}

static ptd_interval now(const reader *r) {
        return (ptd_interval){ r->clock.reading, r->clock.deadline };
}

/* Of the ticks between two decisions, only the last is kept. */
static void add_tick(reader *r, uint64_t tsc) {
        ptd_survey *s = r->survey;

        if (s->n_ticks > 0)
                tsc = PTD_MAX(tsc, s->ticks[s->n_ticks - 1].tsc);
        if (r->tick_decision != s->n_decisions)
                s->n_ticks++;
        s->ticks[s->n_ticks - 1] = (ptd_tick){ .tsc = tsc, .decision = s->n_decisions };
        r->tick_decision = s->n_decisions;
}

static void bound(ptd_interval *interval, const reader *r) {
        /* A deadline holds only if MTC packets really come. */
        if (interval->until == PTD_NEVER || !r->saw_mtc || r->clock.reading < interval->until)
                interval->until = PTD_MAX(r->clock.reading, interval->from);
}

/* A reading is the upper bound for all that happened since the one before. */
static void bound_stretches(reader *r) {
        ptd_survey *s = r->survey;

        for (size_t i = r->unbounded; i < s->n_stretches; i++) {
                ptd_stretch *stretch = &s->stretches[i];
                bool running = is_tracing(r) && i == r->open;

                if (!PTD_EXCHANGE(stretch->dated, true)) {
                        bound(&stretch->began, r);
                        if (running && stretch->running_tsc == 0 && r->clock.reading <= stretch->began.until)
                                stretch->running_tsc = r->clock.reading;
                }
                if (!running)
                        bound(&stretch->ended, r);
        }
        r->unbounded = s->n_stretches;
}

static void take_reading(reader *r, uint64_t deadline_before) {
        uint64_t tsc = r->clock.reading;

        bound_stretches(r);

        /* The first reading after tracing stopped ends the time of the last instructions, and the last one
         * before it goes on starts the time of the next. Those between are of no use. */
        if (!is_tracing(r) && r->readings_while_off++ == 0) {
                r->tick_decision = NONE;
                add_tick(r, r->saw_mtc ? PTD_MIN(tsc, deadline_before) : tsc);
                r->tick_decision = NONE;
        }
        add_tick(r, tsc);
}

static ptd_stretch *add_stretch(reader *r, ptd_stretch_kind kind) {
        ptd_survey *s = r->survey;
        ptd_stretch *stretch = PTD_APPEND(s->stretches, s->n_stretches);

        if (!stretch) {
                r->error = -ENOMEM;
                r->next = r->end;
                return NULL;
        }
        *stretch = (ptd_stretch){
                .kind = kind,
                .offset = r->next - s->data,
                .end_offset = r->next - s->data,
                .first_decision = s->n_decisions,
                .end_decision = s->n_decisions,
                .first_target = s->n_targets,
                .first_tick = s->n_ticks,
                .end_tick = s->n_ticks,
                .began = now(r),
                .ended = now(r),
        };
        return stretch;
}

static void begin_stretch(reader *r) {
        ptd_stretch *stretch = add_stretch(r, PTD_STRETCH_TRACED);

        if (!stretch)
                return;
        stretch->address = r->last_address;
        stretch->mode = r->mode;
        stretch->follows = r->follows;
        stretch->restart_tsc = PTD_EXCHANGE(r->restart_tsc, 0);
        r->survey->unusual |= r->mode != PTD_MODE_64_BIT;

        r->open = r->survey->n_stretches - 1;
        r->tracing = TRACING_ON;
        r->tick_decision = NONE;
        r->mode_pending = r->fup_is_owned = r->provisional = false;
}

/* until is where its packets end. */
static void end_stretch(reader *r, ptd_stretch_end end, const uint8_t *until) {
        ptd_survey *s = r->survey;
        ptd_stretch *stretch = open_stretch(r);

        stretch->end = end;
        stretch->end_offset = until - s->data;
        stretch->end_decision = s->n_decisions;
        stretch->end_tick = s->n_ticks;
        stretch->ended = now(r);
        s->decisions[s->n_decisions++] = PTD_DECISION_END;

        /* libipt ties these to an address, which the end of the stretch has taken away. */
        s->unusual |= r->mode_pending || r->fup_is_owned;
        r->follows = end != PTD_END_OPEN && end != PTD_END_AT_ADDRESS;
        r->unbounded = PTD_MIN(r->unbounded, r->open);
        r->tracing = TRACING_OFF;
        r->readings_while_off = 0;
}

/* The packets that belong to the open stretch end before the current one. */
static void cut_stretch(reader *r) {
        if (is_tracing(r))
                end_stretch(r, r->tracing == TRACING_ON ? PTD_END_OPEN : PTD_END_AT_ADDRESS, r->packet);
        r->follows = false;
}

static void add_damage(reader *r, const char *cause) {
        ptd_stretch *stretch;

        cut_stretch(r);
        stretch = add_stretch(r, PTD_STRETCH_DAMAGE);
        if (stretch)
                stretch->cause = cause;
}

/* Nothing can be trusted until the next PSB, not even where packets begin. */
static void give_up(reader *r, const char *cause) {
        add_damage(r, cause);
        r->clock.deadline = PTD_NEVER;
        r->next = r->end;
}

static void on_tnt(reader *r, uint64_t bits) {
        ptd_survey *s = r->survey;

        if (r->tracing == TRACING_OVERFLOWED)
                return;
        if (r->tracing != TRACING_ON) {
                give_up(r, "a branch is recorded where tracing was off");
                return;
        }
        for (int bit = 62 - __builtin_clzll(bits); bit >= 0; bit--)
                s->decisions[s->n_decisions++] = (bits >> bit) & 1;
}

static void on_tip(reader *r, uint64_t address_before) {
        ptd_survey *s = r->survey;
        bool crosses = r->options->split_at_kernel && (int64_t) (address_before ^ r->last_address) < 0;

        switch (r->tracing) {
        case TRACING_ON:
                s->decisions[s->n_decisions++] = PTD_DECISION_TARGET;
                s->targets[s->n_targets++] = r->last_address;
                r->mode_pending = false;
                if (crosses) {
                        end_stretch(r, PTD_END_OPEN, r->next);
                        begin_stretch(r);
                }
                break;
        case TRACING_INTERRUPTED:
                end_stretch(r, PTD_END_DIVERTED, r->next);
                begin_stretch(r);
                break;
        case TRACING_OVERFLOWED: /* erratum SKD010 drops the FUP */
                begin_stretch(r);
                break;
        case TRACING_OFF:
                give_up(r, "a branch is recorded where tracing was off");
        }
}

/* Errata BDM70 and APL12: a FUP although tracing was still off. */
static bool is_spurious(reader *r) {
        return r->provisional && r->open == r->survey->n_stretches - 1 &&
               open_stretch(r)->first_decision == r->survey->n_decisions;
}

static void on_pge(reader *r) {
        ptd_survey *s = r->survey;

        if (r->tracing == TRACING_ON && is_spurious(r)) {
                s->n_stretches--;
                r->unbounded = PTD_MIN(r->unbounded, s->n_stretches);
                r->follows = false;
        } else if (is_tracing(r))
                add_damage(r, "tracing comes on without having gone off");
        begin_stretch(r);
}

static void on_pgd(reader *r, bool has_address) {
        switch (r->tracing) {
        case TRACING_ON:
                open_stretch(r)->end_address = has_address ? r->last_address : 0;
                end_stretch(r, has_address ? PTD_END_FILTERED : PTD_END_FAR_BRANCH, r->next);
                break;
        case TRACING_INTERRUPTED:
                end_stretch(r, PTD_END_INTERRUPTED, r->next);
                break;
        case TRACING_OVERFLOWED: /* errata SKD010 and APL11 */
                r->tracing = TRACING_OFF;
                break;
        case TRACING_OFF:
                give_up(r, "tracing goes off without having come on");
        }
}

static void on_fup(reader *r) {
        switch (r->tracing) {
        case TRACING_ON:
                if (PTD_EXCHANGE(r->fup_is_owned, false))
                        break;
                open_stretch(r)->end_address = r->last_address;
                r->tracing = TRACING_INTERRUPTED;
                break;
        case TRACING_INTERRUPTED:
                give_up(r, "an interrupt leads nowhere");
                break;
        case TRACING_OVERFLOWED:
                begin_stretch(r);
                r->provisional = true;
                break;
        case TRACING_OFF: /* of a power event */
                r->follows = false;
        }
}

static void on_address(reader *r, const ptd_packet *packet) {
        uint64_t before = r->last_address;

        if (packet->ip_form != 0)
                r->last_address = ptd_packet_address(packet, before);
        if (r->in_header)
                return;

        if (packet->type == PTD_PACKET_PGD)
                on_pgd(r, packet->ip_form != 0);
        else if (packet->ip_form == 0)
                give_up(r, "a packet lacks its address");
        else if (packet->type == PTD_PACKET_TIP)
                on_tip(r, before);
        else if (packet->type == PTD_PACKET_PGE)
                on_pge(r);
        else
                on_fup(r);
}

static void on_mode(reader *r, const ptd_packet *packet) {
        if (packet->type == PTD_PACKET_MODE_EXEC) {
                r->mode = packet->payload;
                if (!r->in_header) {
                        r->survey->unusual |= r->mode_pending || is_tracing(r);
                        r->mode_pending = true;
                }
        } else if (is_tracing(r)) {
                r->survey->unusual = true;
                r->fup_is_owned = !(packet->payload & PTD_TSX_ABORTED);
        }
}

static void on_overflow(reader *r) {
        cut_stretch(r);
        /* MTC packets are lost too. */
        r->clock.deadline = PTD_NEVER;
        add_stretch(r, PTD_STRETCH_OVERFLOW);
        r->tracing = TRACING_OVERFLOWED;
        r->last_address = 0;
}

static void on_tsc(reader *r, uint64_t payload) {
        uint64_t deadline = r->clock.deadline, reading = r->clock.reading;

        if (ptd_clock_tsc(&r->clock, payload)) {
                ptd_stretch *jump = add_stretch(r, PTD_STRETCH_CLOCK_JUMP);

                if (jump)
                        jump->jumped_from_tsc = deadline != PTD_NEVER ? deadline : reading;
                /* Only now is it known that the times so far may come again. */
                for (size_t i = r->unjumped; i + 1 < r->survey->n_stretches; i++)
                        r->survey->stretches[i].rewound_tsc = r->clock.reading;
                r->unjumped = r->survey->n_stretches;
        }
        if (!is_tracing(r) && r->restart_tsc == 0)
                r->restart_tsc = r->clock.reading;
        take_reading(r, deadline);
}

static void on_mtc(reader *r, uint64_t payload) {
        uint64_t deadline = r->clock.deadline;

        if (ptd_clock_mtc(&r->clock, payload)) {
                r->saw_mtc = true;
                take_reading(r, deadline);
        }
}

static void on_cyc(reader *r, const ptd_packet *packet) {
        if (r->options->skd007 && ptd_packet_hides_overflow(packet, r->packet, r->end)) {
                r->next--;
                return;
        }

        r->clock.cycles += packet->payload;
        r->saw_cyc = r->clock.reading != 0 && r->clock.tsc_per_cycle != 0;
        if (r->saw_cyc)
                add_tick(r, ptd_clock_estimate(&r->clock));
}

static void on_tma(reader *r, uint64_t payload) {
        /* Erratum SKZ84: a TMA may be garbled, and then it is a byte longer. */
        if (r->options->skz84 && !r->in_header && (payload & PTD_TMA_RESERVED_BITS))
                r->next = PTD_MIN(r->next + 1, r->end);
        else
                ptd_clock_tma(&r->clock, payload);
}

static void on_stray_psb(reader *r) {
        ptd_header header;

        if (ptd_header_read(r->packet, r->end, &header) == -ENODATA) {
                cut_stretch(r);
                r->next = r->end;
        } else
                give_up(r, "a sync point is damaged");
}

static void read_packet(reader *r) {
        ptd_packet packet = ptd_packet_read(r->next, r->end);

        r->packet = r->next;
        r->next += PTD_MIN(packet.size, (size_t) (r->end - r->packet));

        switch (packet.type) {
        case PTD_PACKET_IGNORED:
                break;
        case PTD_PACKET_TNT:
                on_tnt(r, packet.payload);
                break;
        case PTD_PACKET_TIP:
        case PTD_PACKET_PGE:
        case PTD_PACKET_PGD:
        case PTD_PACKET_FUP:
                on_address(r, &packet);
                break;
        case PTD_PACKET_MODE_EXEC:
        case PTD_PACKET_MODE_TSX:
                on_mode(r, &packet);
                break;
        case PTD_PACKET_OWNS_FUP:
                r->survey->unusual = true;
                r->fup_is_owned = true;
                break;
        case PTD_PACKET_TSC:
                on_tsc(r, packet.payload);
                break;
        case PTD_PACKET_TMA:
                on_tma(r, packet.payload);
                break;
        case PTD_PACKET_MTC:
                on_mtc(r, packet.payload);
                break;
        case PTD_PACKET_CYC:
                on_cyc(r, &packet);
                break;
        case PTD_PACKET_CBR:
                ptd_clock_cbr(&r->clock, packet.payload);
                r->saw_cyc = false;
                break;
        case PTD_PACKET_OVF:
                on_overflow(r);
                break;
        case PTD_PACKET_PSB:
                on_stray_psb(r);
                break;
        case PTD_PACKET_PSBEND: /* may follow an overflow that struck within a header */
                if (!r->in_header && r->tracing != TRACING_OVERFLOWED)
                        give_up(r, "a sync point is damaged");
                break;
        case PTD_PACKET_CUT:
                cut_stretch(r);
                break;
        case PTD_PACKET_BAD:
                give_up(r, "a packet is of no known kind");
        }
}

/* What the first byte says of a packet that the inner loop takes. */
typedef struct shape {
        uint64_t decisions; /* a byte each */
        uint64_t address_mask;
        uint8_t size; /* 0 for all other packets */
        uint8_t n_decisions, n_targets;
        uint8_t sign_shift;
} __attribute__((aligned(32))) shape;

static shape shapes[256];

__attribute__((constructor)) static void fill_shapes(void) {
        for (unsigned first = 0; first < PTD_ELEMENTS(shapes); first++) {
                const uint8_t bytes[16] = { first, 1 };
                ptd_packet packet = ptd_packet_read(bytes, bytes + sizeof(bytes));
                shape *s = &shapes[first];

                if (packet.type == PTD_PACKET_TNT) {
                        for (uint64_t bits = packet.payload; bits > 1; bits >>= 1, s->n_decisions++)
                                s->decisions = s->decisions << 8 | (bits & 1);
                } else if (packet.type == PTD_PACKET_TIP && packet.ip_form != 0) {
                        s->decisions = PTD_DECISION_TARGET;
                        s->n_decisions = s->n_targets = 1;
                        s->address_mask = UINT64_MAX >> (8 * (9 - packet.size));
                        s->sign_shift = packet.ip_form == 3 ? 16 : 0;
                } else if (first != 0)
                        continue;
                s->size = packet.size;
        }
}

/* Takes short TNT, TIP, PAD and short CYC packets, which are nearly all there are. Their order is too
 * irregular for the CPU to predict, so all but CYC go the same way, without a branch. */
static inline __attribute__((always_inline)) void read_common_packets(reader *r, bool with_cycles) {
        ptd_survey *s = r->survey;
        const uint8_t *p = r->next, *limit = r->end - 16;
        uint8_t *decisions = s->decisions;
        uint64_t *target = s->targets + s->n_targets, address = r->last_address;
        uint32_t n_decisions = s->n_decisions, tick_decision = r->tick_decision;
        ptd_tick *tick = with_cycles ? s->ticks + s->n_ticks - 1 : NULL;
        ptd_clock clock = r->clock;

        while (p < limit) {
                if (with_cycles && (p[0] & 3) == 3) {
                        unsigned two_bytes = (p[0] >> 2) & 1, second = p[1] & -two_bytes;
                        uint64_t tsc;

                        if (PTD_UNLIKELY((second & 1) || p[1 + two_bytes] == 0xf3))
                                break;
                        clock.cycles += (p[0] >> 3) | (second << 4);
                        tsc = ptd_clock_estimate(&clock);
                        tsc = PTD_MAX(tsc, tick->tsc);
                        tick += tick_decision != n_decisions;
                        *tick = (ptd_tick){ .tsc = tsc, .decision = n_decisions };
                        tick_decision = n_decisions;
                        p += 1 + two_bytes;
                }

                const shape *kind = &shapes[*p];
                uint64_t next;

                memcpy(&next, p + 1, sizeof(next));
                next = address ^ ((address ^ next) & kind->address_mask);
                next = (int64_t) (next << kind->sign_shift) >> kind->sign_shift;
                if (PTD_UNLIKELY(kind->size == 0 || (int64_t) (address ^ next) < 0))
                        break;

                memcpy(decisions + n_decisions, &kind->decisions, sizeof(kind->decisions));
                n_decisions += kind->n_decisions;
                *target = address = next;
                target += kind->n_targets;
                p += kind->size;
        }

        r->next = p;
        r->last_address = address;
        s->n_decisions = n_decisions;
        s->n_targets = target - s->targets;
        if (with_cycles) {
                r->clock.cycles = clock.cycles;
                r->tick_decision = tick_decision;
                s->n_ticks = tick + 1 - s->ticks;
        }
}

static void read_packets(reader *r) {
        while (r->next < r->end) {
                if (r->tracing == TRACING_ON && !r->mode_pending && r->end - r->next > 16) {
                        if (r->saw_cyc)
                                read_common_packets(r, true);
                        else
                                read_common_packets(r, false);
                }
                if (r->end - r->next > 1 && r->next[0] == 0x59) {
                        r->next += 2;
                        on_mtc(r, r->next[-1]);
                } else
                        read_packet(r);
        }
}

static void read_header(reader *r) {
        const uint8_t *psb = r->survey->data;
        ptd_header header = { .size = PTD_PSB_SIZE };

        /* The index has checked it. */
        (void) ptd_header_read(psb, r->end, &header);

        r->next = psb + PTD_PSB_SIZE;
        r->in_header = true;
        while (r->next < psb + header.size)
                read_packet(r);
        r->in_header = false;

        if (header.has_ip) {
                r->restart_tsc = 0;
                begin_stretch(r);
                if (r->error < 0)
                        return;
                open_stretch(r)->from_psb = true;
                open_stretch(r)->running_tsc = r->clock.reading;
                r->provisional = true;
        }
}

/* The next segment's header says how far execution got, and when. */
static void read_next_header(reader *r, const uint8_t *readable_end) {
        ptd_header header;

        r->packet = r->next = r->end;
        if (r->end == readable_end || ptd_header_read(r->end, readable_end, &header) < 0) {
                cut_stretch(r);
                return;
        }

        if (r->tracing == TRACING_ON && header.has_ip) {
                if (header.has_tsc)
                        on_tsc(r, header.tsc);
                open_stretch(r)->end_address = header.ip;
                end_stretch(r, PTD_END_AT_ADDRESS, r->end);
                if (header.has_tsc)
                        open_stretch(r)->ended.until = r->clock.reading;
                return;
        }

        if (r->tracing == TRACING_ON && !is_spurious(r))
                add_damage(r, "tracing is off at a sync point without having gone off");
        cut_stretch(r);
        if (header.has_tsc)
                on_tsc(r, header.tsc);
}

/* A TMA promises MTC packets. Where none came, its deadline means nothing. */
static void settle_deadlines(reader *r) {
        ptd_survey *s = r->survey;

        if (r->saw_mtc)
                return;
        PTD_FOREACH(stretch, s->stretches, s->n_stretches)
                if (!stretch->dated)
                        stretch->began.until = stretch->ended.until = PTD_NEVER;
}

static int reserve(ptd_survey *s, size_t size) {
        if (size <= s->capacity_bytes)
                return 0;

        /* Room for the densest packets. Pages that stay untouched cost nothing. */
        size += size / 4 + 64;
        ptd_survey_clear(s);
        s->decisions = malloc(size * 6);
        s->targets = malloc(size / 3 * sizeof(*s->targets));
        s->ticks = malloc(size * sizeof(*s->ticks));
        if (!s->decisions || !s->targets || !s->ticks)
                return -ENOMEM;
        s->capacity_bytes = size - 64;
        return 0;
}

int ptd_survey_read(ptd_survey *survey, const ptd_survey_options *options, const uint8_t *stream,
                    const ptd_segment *segment) {
        size_t size = segment->end - segment->offset;
        reader r = {
                .survey = survey,
                .options = options,
                .end = stream + segment->end,
                .mode = PTD_MODE_64_BIT,
                .clock = ptd_clock_start(options->timing),
                .tick_decision = NONE,
        };

        if (size > PTD_SEGMENT_LIMIT_BYTES)
                return -EFBIG;
        if (reserve(survey, size) < 0)
                return -ENOMEM;

        survey->data = stream + segment->offset;
        survey->size = size;
        survey->unusual = false;
        survey->n_stretches = survey->n_decisions = survey->n_targets = survey->n_ticks = 0;

        read_header(&r);
        read_packets(&r);
        if (r.error == 0)
                read_next_header(&r, stream + segment->readable_end);
        settle_deadlines(&r);
        return r.error;
}

void ptd_survey_clear(ptd_survey *survey) {
        free(survey->stretches);
        free(survey->decisions);
        free(survey->targets);
        free(survey->ticks);
        *survey = (ptd_survey){};
}
