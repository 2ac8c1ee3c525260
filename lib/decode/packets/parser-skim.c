/* The inner loop of the parser. */
#include "lib/decode/packets/parser.h"

/* The most that one round of the loop reads. */
#define MARGIN_BYTES 16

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
                        s->decisions |= PTD_DECISION_FIRST;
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
static inline __attribute__((always_inline)) void read_common_packets(ptd_parser *r, bool with_cycles) {
        ptd_parsed_segment *s = r->parsed;
        const uint8_t *p = r->next, *limit = r->end - MARGIN_BYTES;
        uint8_t *decisions = s->decisions;
        uint64_t *target = s->targets + s->n_targets, address = r->last_address;
        uint32_t n_decisions = s->n_decisions, tick_decision = r->tick_decision;
        ptd_tick *tick = with_cycles ? s->ticks + s->n_ticks - 1 : NULL;
        ptd_packet_clock clock = r->clock;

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

void ptd_parser_skim(ptd_parser *r) {
        if (r->end - r->next <= MARGIN_BYTES)
                return;
        if (r->saw_cyc)
                read_common_packets(r, true);
        else
                read_common_packets(r, false);
}
