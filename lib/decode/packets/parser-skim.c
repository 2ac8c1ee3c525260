/* The inner loop of the parser. It takes short TNT, TIP, PAD, MTC and short CYC packets, which are nearly
 * all there are, with a loop for each kind. */
#include <emmintrin.h>

#include "lib/decode/packets/window.h"

#define OVERFLOW_TAIL 0xf3

/* By a packet's first byte. */
static struct {
        uint64_t decisions[256]; /* a byte each */
        uint64_t n_decisions[256];
        uint64_t address_masks[256]; /* the bits that a TIP sets */
} shapes;

__attribute__((constructor)) static void fill_shapes(void) {
        for (unsigned first = 0; first < PTD_ELEMENTS(shapes.decisions); first++) {
                const uint8_t bytes[16] = { first, 1 };
                ptd_packet packet = ptd_packet_read(bytes, bytes + sizeof(bytes));

                if (packet.type == PTD_PACKET_TNT) {
                        for (uint64_t bits = packet.payload; bits > 1;
                             bits >>= 1, shapes.n_decisions[first]++)
                                shapes.decisions[first] = shapes.decisions[first] << 8 | (bits & 1);
                        shapes.decisions[first] |= PTD_DECISION_FIRST;
                } else if (packet.type == PTD_PACKET_TIP && packet.ip_form != 0) {
                        shapes.decisions[first] = PTD_DECISION_TARGET;
                        shapes.n_decisions[first] = 1;
                        shapes.address_masks[first] =
                                packet.ip_form == 3 ? UINT64_MAX : UINT64_MAX >> (8 * (9 - packet.size));
                }
        }
}

static PTD_ALWAYS_INLINE __m128i equal(__m128i bytes, uint8_t value) {
        return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(value));
}

static PTD_ALWAYS_INLINE uint64_t mask_of(__m128i flags, unsigned at) {
        return (uint64_t) (unsigned) _mm_movemask_epi8(flags) << at;
}

static PTD_ALWAYS_INLINE ptd_packet_window classify(const uint8_t *data, bool with_cycles) {
        uint64_t odd = 0, cycles = 0, long_cycles = 0, overflows = 0;
        ptd_packet_window w = {};

#pragma GCC unroll 4
        for (unsigned at = 0; at < PTD_WINDOW_BYTES; at += sizeof(__m128i)) {
                __m128i bytes = _mm_loadu_si128((const __m128i *) (data + at));
                __m128i over_4 = equal(bytes, PTD_FIRST_TIP_6_SIGNED) | equal(bytes, PTD_FIRST_TIP_6),
                        over_2 = over_4 | equal(bytes, PTD_FIRST_TIP_4);

                w.tips_over_4 |= mask_of(over_4, at);
                w.tips_over_2 |= mask_of(over_2, at);
                w.tips |= mask_of(over_2 | equal(bytes, PTD_FIRST_TIP_2), at);
                w.pairs |= mask_of(equal(bytes, PTD_FIRST_MTC), at);
                w.others |= mask_of(_mm_slli_epi64(bytes, 7) | equal(bytes, PTD_FIRST_EXTENDED), at);
                if (with_cycles) {
                        odd |= mask_of(_mm_slli_epi64(bytes, 7), at);
                        cycles |= mask_of(equal(bytes & _mm_set1_epi8(7), 3), at);
                        long_cycles |= mask_of(equal(bytes & _mm_set1_epi8(7), 7), at);
                        overflows |= mask_of(equal(bytes, OVERFLOW_TAIL), at);
                }
        }

        /* A CYC goes on while its bytes are odd. Erratum SKD007 lets it end in half an OVF. */
        long_cycles &= ~(odd >> 1) & ~(overflows >> 2);
        w.pairs |= long_cycles;
        w.timing = w.pairs | (cycles & ~(overflows >> 1));
        w.others &= ~(w.tips | w.timing);
        return w;
}

/* False if one leads into or out of the kernel, and then it takes none. */
static PTD_ALWAYS_INLINE bool take_targets(ptd_parser *r, const uint8_t *data, uint64_t tips) {
        ptd_parsed_segment *s = r->parsed;
        uint64_t address = r->last_address, changes = 0, *target = s->targets + s->n_targets;

        for (; tips != 0; tips &= tips - 1) {
                const uint8_t *p = data + ptd_first_place(tips);
                uint64_t change;
                int64_t bytes;

                /* From the byte before the packet, which extends the sign of the longest address. */
                memcpy(&bytes, p - 1, sizeof(bytes));
                change = (address ^ (bytes >> 16)) & shapes.address_masks[*p];
                changes |= change;
                *target++ = address ^= change;
        }
        if (PTD_UNLIKELY((int64_t) changes < 0))
                return false;
        r->last_address = address;
        s->n_targets = target - s->targets;
        return true;
}

/* ret_before may be NULL, or tells for each packet how many decisions came before it. The unaligned stores
 * are three times as fast while no others come between them. */
static PTD_ALWAYS_INLINE void take_decisions(ptd_parsed_segment *s, const uint8_t *data, uint64_t starts,
                                             uint32_t *ret_before) {
        uint8_t *decisions = s->decisions;
        size_t count = s->n_decisions;

        for (; starts != 0; starts &= starts - 1) {
                size_t at = ptd_first_place(starts), first = data[at];

                if (ret_before)
                        ret_before[at] = count;
                memcpy(decisions + count, &shapes.decisions[first], sizeof(uint64_t));
                count += shapes.n_decisions[first];
        }
        s->n_decisions = count;
}

/* MTC packets are few. */
static PTD_ALWAYS_INLINE void take_with_mtc(ptd_parser *r, const uint8_t *data, uint64_t starts,
                                            uint64_t timing) {
        for (;; timing &= timing - 1) {
                uint64_t earlier = starts & ~timing & (timing - 1);

                take_decisions(r->parsed, data, earlier, NULL);
                if (timing == 0)
                        return;
                starts -= earlier + (timing & -timing);
                ptd_parser_mtc(r, data[ptd_first_place(timing) + 1]);
        }
}

/* Every other packet may be a CYC. */
static PTD_ALWAYS_INLINE void take_with_cyc(ptd_parser *r, const uint8_t *data, uint64_t starts,
                                            uint64_t timing) {
        ptd_parsed_segment *s = r->parsed;
        uint32_t before[PTD_WINDOW_BYTES], end;

        take_decisions(s, data, starts, before);
        for (end = s->n_decisions; timing != 0; timing &= timing - 1) {
                const uint8_t *p = data + ptd_first_place(timing);

                s->n_decisions = before[p - data];
                if (PTD_LIKELY(p[0] != PTD_FIRST_MTC)) {
                        r->clock.cycles += p[0] >> 3 | (p[1] & -((p[0] >> 2) & 1)) << 4;
                        ptd_parser_tick(r, ptd_clock_estimate(&r->clock));
                } else
                        ptd_parser_mtc(r, p[1]);
        }
        s->n_decisions = end;
}

/* False if the next packet is not for this loop. */
static PTD_ALWAYS_INLINE bool take_window(ptd_parser *r, bool with_cycles) {
        const uint8_t *data = r->next;
        const ptd_packet_window w = classify(data, with_cycles);
        uint64_t stop, starts = ptd_window_starts(&w, r->end - data, &stop);

        if (!take_targets(r, data, starts & w.tips)) {
                r->skims_from = data + ptd_first_place(stop);
                return false;
        }
        if (with_cycles)
                take_with_cyc(r, data, starts, starts & w.timing);
        else
                take_with_mtc(r, data, starts, starts & w.timing);
        r->next += ptd_first_place(stop);
        return !(stop & w.others);
}

void ptd_parser_skim(ptd_parser *r) {
        if (r->next < r->skims_from)
                return;
        if (r->saw_cyc)
                while (ptd_parser_has_window(r, r->next) && take_window(r, true))
                        ;
        else if (r->options->wide)
                ptd_parser_skim_wide(r);
        else
                while (ptd_parser_has_window(r, r->next) && take_window(r, false))
                        ;
}
