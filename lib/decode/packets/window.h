/* Finds all packets of a window at once, as masks with a bit for each byte. One at a time, each packet's
 * place would depend on the size of the one before, and their order is too irregular for the CPU to predict.
 */
#pragma once

#include "lib/decode/packets/parser.h"

#define PTD_WINDOW_BYTES 64
/* Of the packets that are taken from windows. */
#define PTD_WINDOW_PACKET_BYTES 7

/* The first bytes of packets. A TIP's tells how many bytes of address follow. */
enum {
        PTD_FIRST_EXTENDED = 0x02,
        PTD_FIRST_MTC = 0x59,
        PTD_FIRST_TIP_2 = 0x2d,
        PTD_FIRST_TIP_4 = 0x4d,
        PTD_FIRST_TIP_6_SIGNED = 0x6d,
        PTD_FIRST_TIP_6 = 0x8d,
};

/* The bytes of a window at which a packet of each kind would begin. */
typedef struct ptd_packet_window {
        uint64_t tips, tips_over_2, tips_over_4; /* bytes of address */
        uint64_t timing, pairs;                  /* timing packets, and those of two bytes */
        uint64_t others;                         /* that are not taken from windows */
} ptd_packet_window;

static inline bool ptd_parser_has_window(const ptd_parser *r, const uint8_t *data) {
        return r->end - data > PTD_WINDOW_PACKET_BYTES && r->readable_end - data >= PTD_WINDOW_BYTES;
}

static PTD_ALWAYS_INLINE size_t ptd_first_place(uint64_t mask) {
        return (unsigned) __builtin_ctzll(mask);
}

/* If packets began at those places, the bytes that would lie within them. */
static PTD_ALWAYS_INLINE uint64_t ptd_window_payloads(const ptd_packet_window *w, uint64_t starts) {
        uint64_t words =
                (w->tips & starts) | (w->tips_over_2 & starts) << 2 | (w->tips_over_4 & starts) << 4;

        return (words | (w->pairs & starts)) << 1 | words << 2;
}

/* Where the packets begin that can be taken, and in *ret_stop the first that cannot. left_bytes is what
 * remains of the segment. */
static PTD_ALWAYS_INLINE uint64_t ptd_window_starts(const ptd_packet_window *w, size_t left_bytes,
                                                    uint64_t *ret_stop) {
        size_t room = PTD_MIN(left_bytes, PTD_WINDOW_BYTES) - PTD_WINDOW_PACKET_BYTES;
        uint64_t before = ~ptd_window_payloads(w, ~ptd_window_payloads(w, UINT64_MAX)), starts, stops;

        /* A payload may look like a packet, which would hide true ones. Each round is right for one more. */
        while (PTD_UNLIKELY((starts = ~ptd_window_payloads(w, before)) != before))
                before = starts;
        stops = starts & (w->others | UINT64_MAX << room);
        *ret_stop = stops & -stops;
        return starts & (*ret_stop - 1);
}
