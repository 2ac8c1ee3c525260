/* Intel PT packets, as the Intel SDM's chapter on Processor Trace lays them out. */
#pragma once

#include "lib/format/stream.h"

#define PTD_TMA_RESERVED_BITS UINT64_C(0xfe00ff0000)
#define PTD_SHORT_TNT_BITS 6
#define PTD_LONG_TNT_BITS 47

typedef enum ptd_packet_type {
        PTD_PACKET_BAD,
        PTD_PACKET_CUT, /* by the end of the data */
        PTD_PACKET_IGNORED,
        PTD_PACKET_TNT,
        PTD_PACKET_TIP,
        PTD_PACKET_PGE,
        PTD_PACKET_PGD,
        PTD_PACKET_FUP,
        PTD_PACKET_MODE_EXEC,
        PTD_PACKET_MODE_TSX,
        PTD_PACKET_OWNS_FUP, /* PTW or EXSTOP, followed by a FUP that is no interrupt */
        PTD_PACKET_TSC,
        PTD_PACKET_TMA,
        PTD_PACKET_MTC,
        PTD_PACKET_CYC,
        PTD_PACKET_CBR,
        PTD_PACKET_OVF,
        PTD_PACKET_PSB,
        PTD_PACKET_PSBEND,
} ptd_packet_type;

/* The payloads of MODE.Exec and MODE.TSX. */
enum {
        PTD_MODE_64_BIT = 1,
        PTD_TSX_ABORTED = 2,
};

typedef struct ptd_packet {
        ptd_packet_type type;
        unsigned size;
        unsigned ip_form; /* how an address is compressed; 0 if there is none */
        uint64_t payload; /* a TNT's includes the stop bit */
} ptd_packet;

/* Reads the packet at p, which must be before end. A run of padding is one packet. */
ptd_packet ptd_packet_read(const uint8_t *p, const uint8_t *end);

/* The address in a packet that has one, given the address before. */
uint64_t ptd_packet_address(const ptd_packet *packet, uint64_t last);

enum {
        PTD_OPCODE_TIP = 0x0d,
        PTD_OPCODE_PGE = 0x11,
        PTD_OPCODE_TSC = 0x19,
        PTD_OPCODE_FUP = 0x1d,
};

#define PTD_IP_PACKET_LIMIT_BYTES 9

/* Compresses the address against the last one, unless that is 0. Returns the packet's size, but writes as
 * much as the longest has. */
static inline size_t ptd_packet_write_ip(uint8_t *out, unsigned opcode, uint64_t ip, uint64_t last_ip) {
        const unsigned whole_form = 6;
        uint64_t changed = last_ip ? ip ^ last_ip : UINT64_MAX;
        /* One, two or three words of the address, or else all four. */
        unsigned n_words = 1 + (changed >> 16 != 0) + (changed >> 32 != 0), form = n_words;

        if (PTD_UNLIKELY(ip >> 47 != 0) && n_words == 3) {
                n_words = 4;
                form = whole_form;
        }
        out[0] = form << 5 | opcode;
        memcpy(out + 1, &ip, sizeof(ip));
        return 1 + 2 * n_words;
}

/* Erratum SKD007: an overflow may cut a CYC off after its first byte. */
static inline bool ptd_packet_hides_overflow(const ptd_packet *packet, const uint8_t *p,
                                             const uint8_t *end) {
        return packet->type == PTD_PACKET_CYC && end - p > 2 && packet->size == 2 && p[1] == 0x02 &&
               p[2] == 0xf3;
}

/* The start of the last PSB that lies wholly in [begin, end), or NULL. */
const uint8_t *ptd_find_last_psb(const uint8_t *begin, const uint8_t *end);

/* What the packets from a PSB to its PSBEND say. */
typedef struct ptd_header {
        size_t size;
        uint64_t tsc, ip;
        bool has_tsc, has_tma, has_ip;
} ptd_header;

/* -ENODATA if end cuts the header short, -EBADMSG if it is damaged. */
int ptd_header_read(const uint8_t *psb, const uint8_t *end, ptd_header *ret);
