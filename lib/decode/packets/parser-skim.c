/* The inner loop of the parser. */
#include "lib/decode/packets/parser.h"

/* Covers what one round of the loop reads, and the end of a segment, which has no sizes. */
#define MARGIN_BYTES 20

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

typedef uint8_t byte_vector __attribute__((vector_size(16)));

/* Each packet's place depends on the size of the one before, so the loop can go no faster than sizes are
 * found. Finding them for all bytes beforehand leaves one load in that chain, where the table of shapes
 * takes two. */
void ptd_parser_measure(ptd_parser *r) {
        const uint8_t *data = r->parsed->data;
        uint8_t *out = r->parsed->sizes;

        for (size_t at = 0, size = r->parsed->size; at + sizeof(byte_vector) <= size;
             at += sizeof(byte_vector)) {
                byte_vector first, sizes;

                memcpy(&first, data + at, sizeof(first));
                /* A TIP has two bytes of address for each step of its form, but for the last two forms. */
                sizes = 1 + ((byte_vector) ((first & 0x1f) == 0x0d) & (first >> 4) & 0x0e);
                sizes -= ((byte_vector) (first == 0x8d) & 2) | ((byte_vector) (first == 0xcd) & 4);
                memcpy(out + at, &sizes, sizeof(sizes));
        }
}

/* Takes short TNT, TIP, PAD and short CYC packets, which are nearly all there are. Their order is too
 * irregular for the CPU to predict, so all but CYC go the same way, without a branch. */
static PTD_ALWAYS_INLINE void read_common_packets(ptd_parser *r, bool with_cycles) {
        ptd_parsed_segment *s = r->parsed;
        const uint8_t *data = s->data, *sizes = s->sizes;
        size_t at = r->next - data, limit = s->size - MARGIN_BYTES;
        uint8_t *decisions = s->decisions;
        uint64_t *target = s->targets + s->n_targets, address = r->last_address;
        uint32_t n_decisions = s->n_decisions, tick_decision = r->tick_decision;
        ptd_tick *tick = with_cycles ? s->ticks + s->n_ticks - 1 : NULL;
        ptd_packet_clock clock = r->clock;

        while (at < limit) {
                const uint8_t *p = data + at;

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
                        at += 1 + two_bytes;
                        p = data + at;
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
                at += sizes[at];
        }

        r->next = data + at;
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
