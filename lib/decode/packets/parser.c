/* Follows tracing on and off through the packets. */
#include "lib/decode/packets/parser.h"

static ptd_stretch *open_stretch(ptd_parser *r) {
        return &r->parsed->stretches[r->open];
}

static ptd_interval now(const ptd_parser *r) {
        return (ptd_interval){ r->clock.reading, r->clock.deadline };
}

ptd_stretch *ptd_parser_add_stretch(ptd_parser *r, ptd_stretch_kind kind) {
        ptd_parsed_segment *s = r->parsed;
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

static void begin_stretch(ptd_parser *r) {
        ptd_stretch *stretch = ptd_parser_add_stretch(r, PTD_STRETCH_TRACED);

        if (!stretch)
                return;
        stretch->address = r->last_address;
        stretch->mode = r->mode;
        stretch->follows = r->follows;
        stretch->restart_tsc = PTD_EXCHANGE(r->restart_tsc, 0);
        r->parsed->unusual |= r->mode != PTD_MODE_64_BIT;

        r->open = r->parsed->n_stretches - 1;
        r->tracing = PTD_TRACING_ON;
        r->tick_decision = PTD_NO_DECISION;
        r->mode_pending = r->fup_is_owned = r->provisional = false;
}

/* until is where its packets end. */
static void end_stretch(ptd_parser *r, ptd_stretch_end end, const uint8_t *until) {
        ptd_parsed_segment *s = r->parsed;
        ptd_stretch *stretch = open_stretch(r);

        /* Where cycles are counted, none have passed without a packet. */
        if (r->saw_cyc && end != PTD_ENDS_OPEN)
                ptd_parser_tick(r, ptd_clock_estimate(&r->clock));

        stretch->end = end;
        stretch->end_offset = until - s->data;
        stretch->end_decision = s->n_decisions;
        stretch->end_tick = s->n_ticks;
        stretch->ended = now(r);
        s->decisions[s->n_decisions++] = PTD_DECISION_END;

        /* libipt ties these to an address, which the end of the stretch has taken away. */
        s->unusual |= r->mode_pending || r->fup_is_owned;
        r->follows = end != PTD_ENDS_OPEN && end != PTD_ENDS_AT_ADDRESS;
        r->unbounded = PTD_MIN(r->unbounded, r->open);
        r->tracing = PTD_TRACING_OFF;
        r->readings_while_off = 0;
}

/* The packets that belong to the open stretch end before the current one. */
static void cut_stretch(ptd_parser *r) {
        if (ptd_parser_is_tracing(r))
                end_stretch(r, r->tracing == PTD_TRACING_ON ? PTD_ENDS_OPEN : PTD_ENDS_AT_ADDRESS,
                            r->packet);
        r->follows = false;
}

static void add_damage(ptd_parser *r, const char *cause) {
        ptd_stretch *stretch;

        cut_stretch(r);
        stretch = ptd_parser_add_stretch(r, PTD_STRETCH_DAMAGE);
        if (stretch)
                stretch->cause = cause;
}

/* Nothing can be trusted until the next PSB, not even where packets begin. */
static void give_up(ptd_parser *r, const char *cause) {
        add_damage(r, cause);
        r->clock.deadline = PTD_NEVER;
        r->next = r->end;
}

static void on_tnt(ptd_parser *r, uint64_t bits) {
        ptd_parsed_segment *s = r->parsed;

        if (r->tracing == PTD_TRACING_OVERFLOWED)
                return;
        if (r->tracing != PTD_TRACING_ON) {
                give_up(r, "a branch is recorded where tracing was off");
                return;
        }
        for (int bit = 62 - __builtin_clzll(bits), first = PTD_DECISION_FIRST; bit >= 0; bit--, first = 0)
                s->decisions[s->n_decisions++] = ((bits >> bit) & 1) | first;
}

static void add_target(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;

        s->targets[s->n_targets++] = r->last_address;
        s->decisions[s->n_decisions++] = PTD_DECISION_TARGET;
}

/* The TIP just read leads into or out of the kernel. If it was deferred, bits before it are the next
 * stretch's. */
static void split_stretch(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;
        uint32_t end_bit;
        unsigned n_bits = ptd_decisions_bits_before(s->decisions, open_stretch(r)->first_decision,
                                                    s->n_decisions, &end_bit);

        end_stretch(r, PTD_ENDS_OPEN, r->next);
        begin_stretch(r);
        if (n_bits == 0 || r->error < 0)
                return;

        memcpy(s->decisions + s->n_decisions, s->decisions + end_bit - n_bits, n_bits);
        s->n_decisions += n_bits;
        add_target(r);
        open_stretch(r)->repeats_target = true;
}

static void on_tip(ptd_parser *r, uint64_t address_before) {
        bool crosses = r->options->split_at_kernel && (int64_t) (address_before ^ r->last_address) < 0;

        switch (r->tracing) {
        case PTD_TRACING_ON:
                add_target(r);
                r->mode_pending = false;
                if (crosses)
                        split_stretch(r);
                break;
        case PTD_TRACING_INTERRUPTED:
                end_stretch(r, PTD_ENDS_DIVERTED, r->next);
                begin_stretch(r);
                break;
        case PTD_TRACING_OVERFLOWED: /* erratum SKD010 drops the FUP */
                begin_stretch(r);
                break;
        case PTD_TRACING_OFF:
                give_up(r, "a branch is recorded where tracing was off");
        }
}

/* Errata BDM70 and APL12: a FUP although tracing was still off. */
static bool is_spurious(ptd_parser *r) {
        return r->provisional && r->open == r->parsed->n_stretches - 1 &&
               open_stretch(r)->first_decision == r->parsed->n_decisions;
}

static void add_entrance(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;
        ptd_entrance *entrance = PTD_APPEND(s->entrances, s->n_entrances);

        if (!entrance) {
                r->error = -ENOMEM;
                return;
        }
        *entrance = (ptd_entrance){
                .offset = r->packet - s->data,
                .mode = r->mode,
                .saw_mtc = r->saw_mtc,
                .dropped_mtc = r->dropped_mtc,
                .saw_cyc = r->saw_cyc,
                .address = r->last_address,
                .tick_tsc = s->ticks[s->n_ticks - 1].tsc,
                .clock = r->clock,
        };
        open_stretch(r)->entrance = s->n_entrances;
}

static void on_pge(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;
        bool can_enter = r->tracing == PTD_TRACING_OFF && r->readings_while_off > 0 && s->n_stretches > 0 &&
                         s->stretches[s->n_stretches - 1].kind == PTD_STRETCH_TRACED;

        if (r->tracing == PTD_TRACING_ON && is_spurious(r)) {
                s->n_stretches--;
                r->unbounded = PTD_MIN(r->unbounded, s->n_stretches);
                r->follows = false;
        } else if (ptd_parser_is_tracing(r))
                add_damage(r, "tracing comes on without having gone off");
        begin_stretch(r);
        if (can_enter && r->error == 0)
                add_entrance(r);
}

static void on_pgd(ptd_parser *r, bool has_address) {
        switch (r->tracing) {
        case PTD_TRACING_ON:
                open_stretch(r)->end_address = has_address ? r->last_address : 0;
                end_stretch(r, has_address ? PTD_ENDS_FILTERED : PTD_ENDS_FAR_BRANCH, r->next);
                break;
        case PTD_TRACING_INTERRUPTED:
                end_stretch(r, PTD_ENDS_INTERRUPTED, r->next);
                break;
        case PTD_TRACING_OVERFLOWED: /* errata SKD010 and APL11 */
                r->tracing = PTD_TRACING_OFF;
                break;
        case PTD_TRACING_OFF:
                give_up(r, "tracing goes off without having come on");
        }
}

static void on_fup(ptd_parser *r) {
        switch (r->tracing) {
        case PTD_TRACING_ON:
                if (PTD_EXCHANGE(r->fup_is_owned, false))
                        break;
                open_stretch(r)->end_address = r->last_address;
                r->tracing = PTD_TRACING_INTERRUPTED;
                break;
        case PTD_TRACING_INTERRUPTED:
                give_up(r, "an interrupt leads nowhere");
                break;
        case PTD_TRACING_OVERFLOWED:
                begin_stretch(r);
                r->provisional = true;
                break;
        case PTD_TRACING_OFF: /* of a power event */
                r->follows = false;
        }
}

static void on_address(ptd_parser *r, const ptd_packet *packet) {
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

static void on_mode(ptd_parser *r, const ptd_packet *packet) {
        if (packet->type == PTD_PACKET_MODE_EXEC) {
                r->mode = packet->payload;
                if (!r->in_header) {
                        r->parsed->unusual |= r->mode_pending || ptd_parser_is_tracing(r);
                        r->mode_pending = true;
                        if (ptd_parser_is_tracing(r))
                                open_stretch(r)->changes_mode = true;
                }
        } else if (ptd_parser_is_tracing(r)) {
                r->parsed->unusual = true;
                r->fup_is_owned = !(packet->payload & PTD_TSX_ABORTED);
        }
}

static void on_overflow(ptd_parser *r) {
        cut_stretch(r);
        /* MTC packets are lost too. */
        r->clock.deadline = PTD_NEVER;
        ptd_parser_add_stretch(r, PTD_STRETCH_OVERFLOW);
        r->after_overflow = r->after_overflow ?: r->parsed->n_stretches;
        r->tracing = PTD_TRACING_OVERFLOWED;
        r->last_address = 0;
}

static void on_stray_psb(ptd_parser *r) {
        ptd_header header;

        if (ptd_header_read(r->packet, r->end, &header) == -ENODATA) {
                cut_stretch(r);
                r->next = r->end;
        } else
                give_up(r, "a sync point is damaged");
}

static void read_packet(ptd_parser *r) {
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
                r->parsed->unusual = true;
                r->fup_is_owned = true;
                break;
        case PTD_PACKET_TSC:
                ptd_parser_tsc(r, packet.payload);
                break;
        case PTD_PACKET_TMA:
                ptd_parser_tma(r, packet.payload);
                break;
        case PTD_PACKET_MTC:
                ptd_parser_mtc(r, packet.payload);
                break;
        case PTD_PACKET_CYC:
                ptd_parser_cyc(r, &packet);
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
                if (!r->in_header && r->tracing != PTD_TRACING_OVERFLOWED)
                        give_up(r, "a sync point is damaged");
                break;
        case PTD_PACKET_CUT:
                cut_stretch(r);
                break;
        case PTD_PACKET_BAD:
                give_up(r, "a packet is of no known kind");
        }
}

static void read_packets(ptd_parser *r) {
        while (r->next < r->end) {
                if (r->tracing == PTD_TRACING_ON && !r->mode_pending)
                        ptd_parser_skim(r);
                read_packet(r);
        }
}

static void read_header(ptd_parser *r, const ptd_segment *segment) {
        const uint8_t *psb = r->parsed->data;
        ptd_header header = { .size = PTD_PSB_SIZE };

        /* The index has checked it. */
        (void) ptd_header_read(psb, r->end, &header);

        r->carries_clock = segment->carried_clock.aligned;
        if (r->carries_clock)
                r->clock = segment->carried_clock;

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
                open_stretch(r)->running_tsc = segment->carried_clock.aligned ? 0 : r->clock.reading;
                r->provisional = true;
        }
}

static void enter(ptd_parser *r, const ptd_entrance *entrance) {
        r->next = r->parsed->data;
        r->mode = entrance->mode;
        r->saw_mtc = entrance->saw_mtc;
        r->dropped_mtc = entrance->dropped_mtc;
        r->saw_cyc = entrance->saw_cyc;
        r->last_address = entrance->address;
        r->clock = entrance->clock;
        r->follows = true;
        ptd_parser_tick(r, entrance->tick_tsc);
}

/* The next segment's header says how far execution got, and when. */
static void read_next_header(ptd_parser *r) {
        ptd_header header;

        r->packet = r->next = r->end;
        if (r->end == r->readable_end || ptd_header_read(r->end, r->readable_end, &header) < 0) {
                cut_stretch(r);
                return;
        }

        if (r->tracing == PTD_TRACING_ON && header.has_ip) {
                bool is_dated = header.has_tsc && ptd_parser_tsc(r, header.tsc);

                open_stretch(r)->end_address = header.ip;
                end_stretch(r, PTD_ENDS_AT_ADDRESS, r->end);
                if (is_dated)
                        open_stretch(r)->ended.until = r->clock.reading;
                return;
        }

        if (r->tracing == PTD_TRACING_ON && !is_spurious(r))
                add_damage(r, "tracing is off at a sync point without having gone off");
        cut_stretch(r);
        if (header.has_tsc)
                ptd_parser_tsc(r, header.tsc);
}

static int reserve(ptd_parsed_segment *s, size_t size) {
        if (size <= s->capacity_bytes)
                return 0;

        /* Room for the densest packets. Pages that stay untouched cost nothing. */
        size += size / 4 + 64;
        ptd_parsed_clear(s);
        s->decisions = malloc(size * 8);
        s->targets = malloc(size / 3 * sizeof(*s->targets));
        s->ticks = malloc(size * sizeof(*s->ticks));
        if (!s->decisions || !s->targets || !s->ticks)
                return -ENOMEM;
        s->capacity_bytes = size - 64;
        return 0;
}

int ptd_parse_between(ptd_parsed_segment *parsed, const ptd_parse_options *options, const uint8_t *stream,
                      const ptd_segment *segment, const ptd_entrance *entrance, uint32_t end_offset) {
        const uint8_t *data = stream + segment->offset + entrance->offset;
        ptd_parser r = {
                .parsed = parsed,
                .options = options,
                .skims_from = data,
                .end = stream + (end_offset != 0 ? segment->offset + end_offset : segment->end),
                .readable_end = stream + segment->readable_end,
                .mode = PTD_MODE_64_BIT,
                .clock = ptd_clock_start(options->timing),
                .tick_decision = PTD_NO_DECISION,
        };
        size_t size = r.end - data;

        if (size > PTD_SEGMENT_LIMIT_BYTES)
                return -EFBIG;
        if (reserve(parsed, size) < 0)
                return -ENOMEM;

        parsed->data = data;
        parsed->size = size;
        parsed->unusual = parsed->clock_jumped = parsed->clock_wrapped = false;
        parsed->n_stretches = parsed->n_entrances = parsed->n_decisions = parsed->n_targets =
                parsed->n_ticks = 0;

        if (entrance->offset != 0)
                enter(&r, entrance);
        else
                read_header(&r, segment);
        read_packets(&r);
        if (r.error == 0 && end_offset == 0)
                read_next_header(&r);
        ptd_parser_drop_false_deadlines(&r);
        return r.error;
}

int ptd_parse_segment(ptd_parsed_segment *parsed, const ptd_parse_options *options, const uint8_t *stream,
                      const ptd_segment *segment) {
        return ptd_parse_between(parsed, options, stream, segment, &(ptd_entrance){}, 0);
}

void ptd_parsed_clear(ptd_parsed_segment *parsed) {
        free(parsed->stretches);
        free(parsed->entrances);
        free(parsed->decisions);
        free(parsed->targets);
        free(parsed->ticks);
        *parsed = (ptd_parsed_segment){};
}
