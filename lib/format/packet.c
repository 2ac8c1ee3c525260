#include "lib/format/packet.h"

#include <stddef.h>

#define PSB_WORD UINT64_C(0x8202820282028202)
#define PSB_WORD_SHIFTED UINT64_C(0x0282028202820282)
/* No hardware pads a header this much. The bound keeps the search for headers linear. */
#define HEADER_LIMIT_BYTES 4096

static uint64_t load(const uint8_t *p, size_t size) {
        uint64_t value = 0;

        memcpy(&value, p, size);
        return value;
}

static ptd_packet without_payload(ptd_packet_type type, unsigned size, size_t left) {
        return (ptd_packet){ .type = size <= left ? type : PTD_PACKET_CUT, .size = size };
}

static inline ptd_packet with_payload(ptd_packet_type type, unsigned opcode_size, unsigned size,
                                      const uint8_t *p, size_t left) {
        ptd_packet packet = without_payload(type, size, left);

        for (unsigned i = size; size <= left && i > opcode_size; i--)
                packet.payload = packet.payload << 8 | p[i - 1];
        return packet;
}

static ptd_packet bad_packet(void) {
        return (ptd_packet){ .type = PTD_PACKET_BAD, .size = 1 };
}

static bool is_psb(const uint8_t *p) {
        return load(p, 8) == PSB_WORD && load(p + 8, 8) == PSB_WORD;
}

static ptd_packet read_extended(const uint8_t *p, size_t left) {
        ptd_packet packet;

        if (left < 2)
                return without_payload(PTD_PACKET_CUT, 2, left);

        switch (p[1]) {
        case 0x82:
                if (left >= PTD_PSB_SIZE && !is_psb(p))
                        return bad_packet();
                return without_payload(PTD_PACKET_PSB, PTD_PSB_SIZE, left);
        case 0x23:
                return without_payload(PTD_PACKET_PSBEND, 2, left);
        case 0xf3:
                return without_payload(PTD_PACKET_OVF, 2, left);
        case 0xa3:
                packet = with_payload(PTD_PACKET_TNT, 2, 8, p, left);
                return packet.type == PTD_PACKET_TNT && packet.payload < 2 ? bad_packet() : packet;
        case 0x73:
                return with_payload(PTD_PACKET_TMA, 2, 7, p, left);
        case 0x03:
                return with_payload(PTD_PACKET_CBR, 2, 4, p, left);
        case 0xe2: /* EXSTOP */
                return without_payload(PTD_PACKET_OWNS_FUP, 2, left);
        case 0x92: /* PTW */
        case 0xb2:
                return without_payload(PTD_PACKET_OWNS_FUP, p[1] & 0x20 ? 10 : 6, left);
        case 0x62: /* EXSTOP without an address */
        case 0x83: /* TraceStop */
                return without_payload(PTD_PACKET_IGNORED, 2, left);
        case 0x22: /* PWRE */
                return without_payload(PTD_PACKET_IGNORED, 4, left);
        case 0x12: /* PTW without an address */
                return without_payload(PTD_PACKET_IGNORED, 6, left);
        case 0xa2: /* PWRX */
        case 0xc8: /* VMCS */
                return without_payload(PTD_PACKET_IGNORED, 7, left);
        case 0x43: /* PIP */
                return without_payload(PTD_PACKET_IGNORED, 8, left);
        case 0x32: /* PTW without an address */
        case 0xc2: /* MWAIT */
                return without_payload(PTD_PACKET_IGNORED, 10, left);
        case 0xc3: /* MNT */
                return left > 2 && p[2] != 0x88 ? bad_packet()
                                                : without_payload(PTD_PACKET_IGNORED, 11, left);
        default:
                return bad_packet();
        }
}

static ptd_packet read_cyc(const uint8_t *p, size_t left) {
        ptd_packet packet = { .type = PTD_PACKET_CYC, .size = 1, .payload = p[0] >> 3 };
        bool more = p[0] & 4;

        for (unsigned shift = 5; more; shift += 7) {
                if (packet.size == left)
                        return without_payload(PTD_PACKET_CUT, packet.size + 1, left);
                if (shift > 57)
                        return bad_packet();
                packet.payload |= (uint64_t) (p[packet.size] >> 1) << shift;
                more = p[packet.size++] & 1;
        }
        return packet;
}

static ptd_packet read_address(ptd_packet_type type, const uint8_t *p, size_t left) {
        static const unsigned sizes[8] = { 1, 3, 5, 7, 7, 0, 9, 0 };
        unsigned form = p[0] >> 5;
        ptd_packet packet;

        if (sizes[form] == 0)
                return bad_packet();
        packet = with_payload(type, 1, sizes[form], p, left);
        packet.ip_form = form;
        return packet;
}

static ptd_packet read_mode(const uint8_t *p, size_t left) {
        if (left < 2)
                return without_payload(PTD_PACKET_CUT, 2, left);
        if (p[1] >> 5 > 1)
                return bad_packet();
        return (ptd_packet){
                .type = p[1] >> 5 ? PTD_PACKET_MODE_TSX : PTD_PACKET_MODE_EXEC,
                .size = 2,
                .payload = p[1] & 3,
        };
}

static ptd_packet read_padding(const uint8_t *p, size_t left) {
        unsigned size = 1;

        left = PTD_MIN(left, PTD_MIB);
        while (size + 8 <= left && load(p + size, 8) == 0)
                size += 8;
        while (size < left && p[size] == 0)
                size++;
        return without_payload(PTD_PACKET_IGNORED, size, left);
}

ptd_packet ptd_packet_read(const uint8_t *p, const uint8_t *end) {
        size_t left = end - p;

        switch (p[0]) {
        case 0x00:
                return read_padding(p, left);
        case 0x02:
                return read_extended(p, left);
        case 0x19:
                return with_payload(PTD_PACKET_TSC, 1, 8, p, left);
        case 0x59:
                return with_payload(PTD_PACKET_MTC, 1, 2, p, left);
        case 0x99:
                return read_mode(p, left);
        }
        if ((p[0] & 1) == 0)
                return (ptd_packet){ .type = PTD_PACKET_TNT, .size = 1, .payload = p[0] >> 1 };
        if ((p[0] & 3) == 3)
                return read_cyc(p, left);

        switch (p[0] & 0x1f) {
        case 0x0d:
                return read_address(PTD_PACKET_TIP, p, left);
        case 0x11:
                return read_address(PTD_PACKET_PGE, p, left);
        case 0x01:
                return read_address(PTD_PACKET_PGD, p, left);
        case 0x1d:
                return read_address(PTD_PACKET_FUP, p, left);
        default:
                return bad_packet();
        }
}

uint64_t ptd_packet_address(const ptd_packet *packet, uint64_t last) {
        switch (packet->ip_form) {
        case 1:
                return (last & ~UINT64_C(0xffff)) | packet->payload;
        case 2:
                return (last & ~UINT64_C(0xffffffff)) | packet->payload;
        case 3:
                return (uint64_t) ((int64_t) (packet->payload << 16) >> 16);
        case 4:
                return (last & ~UINT64_C(0xffffffffffff)) | packet->payload;
        default:
                return packet->payload;
        }
}

const uint8_t *ptd_find_last_psb(const uint8_t *begin, const uint8_t *end) {
        /* Wherever a PSB lies, it covers one of these words. */
        for (ptrdiff_t at = end - begin - 8; at >= 0; at -= 8) {
                uint64_t word = load(begin + at, 8);

                __builtin_prefetch((const void *) ((uintptr_t) begin + at - 2048));
                if (PTD_LIKELY(word != PSB_WORD && word != PSB_WORD_SHIFTED))
                        continue;

                /* The payload before a PSB may end in the same bytes, so the last fit is the true one. */
                for (ptrdiff_t start = at; start >= 0 && start >= at - 8; start--)
                        if (start + PTD_PSB_SIZE <= end - begin && is_psb(begin + start))
                                return begin + start;
        }
        return NULL;
}

static bool is_timing(ptd_packet_type type) {
        return type == PTD_PACKET_TSC || type == PTD_PACKET_TMA || type == PTD_PACKET_MTC ||
               type == PTD_PACKET_CYC || type == PTD_PACKET_CBR || type == PTD_PACKET_IGNORED;
}

static void note_timing(ptd_header *header, const ptd_packet *packet) {
        if (packet->type == PTD_PACKET_TSC && !header->has_tsc) {
                header->tsc = packet->payload;
                header->has_tsc = true;
        } else if (packet->type == PTD_PACKET_TMA)
                header->has_tma = true;
}

int ptd_header_read(const uint8_t *psb, const uint8_t *end, ptd_header *ret) {
        const uint8_t *p = psb + PTD_PSB_SIZE;
        ptd_header header = {};

        while (header.size == 0) {
                if (p >= end)
                        return -ENODATA;
                if (p - psb > HEADER_LIMIT_BYTES)
                        return -EBADMSG;

                ptd_packet packet = ptd_packet_read(p, end);
                if (packet.type == PTD_PACKET_CUT)
                        return -ENODATA;
                if (packet.type == PTD_PACKET_OVF) /* ends a header too, but is no part of it */
                        header.size = p - psb;
                else if (ptd_packet_hides_overflow(&packet, p, end))
                        header.size = p + 1 - psb;
                else if (packet.type == PTD_PACKET_PSBEND)
                        header.size = p + packet.size - psb;
                else if (packet.type == PTD_PACKET_FUP) {
                        header.ip = ptd_packet_address(&packet, header.ip);
                        header.has_ip = packet.ip_form != 0;
                } else if (is_timing(packet.type))
                        note_timing(&header, &packet);
                else if (packet.type != PTD_PACKET_MODE_EXEC && packet.type != PTD_PACKET_MODE_TSX)
                        return -EBADMSG;
                p += packet.size;
        }

        /* A TSC straight after the header dates it as well. */
        while (!header.has_tsc && p < end && p - psb < HEADER_LIMIT_BYTES) {
                ptd_packet packet = ptd_packet_read(p, end);

                if (!is_timing(packet.type))
                        break;
                note_timing(&header, &packet);
                p += packet.size;
        }

        *ret = header;
        return 0;
}
