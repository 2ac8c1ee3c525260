#include "stream.h"

#include <stddef.h>

#include "machine.h"

enum {
        PAGE_BYTES = 4096,
        NO_BRANCHES = 1,
        SHORT_TNT_BITS = 6,
        LONG_TNT_BITS = 47,
        MAX_TSC_SLIP = 0x1000,
        /* Beyond this the CPU counts as having slept. An MTC's eight bits must not wrap unseen. */
        MAX_MISSED_MTCS = 200,
};

/* Opcodes, with the first byte lowest. */
enum {
        OPCODE_TIP_PGD = 0x01,
        OPCODE_CYC = 0x03,
        OPCODE_TSC = 0x19,
        OPCODE_MTC = 0x59,
        OPCODE_MODE_EXEC_64 = 0x0199,
        OPCODE_CBR = 0x0302,
        OPCODE_PSBEND = 0x2302,
        OPCODE_TMA = 0x7302,
        OPCODE_LONG_TNT = 0xa302,
        OPCODE_OVF = 0xf302,
};
#define HALF_OF_PSB 0x8202820282028202ULL

static bool is_enabled(const struct stream *stream, uint64_t config_bit) {
        return stream->doorbell->config & config_bit;
}

static void put(struct stream *stream, uint64_t bytes, unsigned count) {
        struct doorbell *doorbell = stream->doorbell;

        if (doorbell->position + count > doorbell->limit)
                doorbell->full = true;
        if (doorbell->full)
                return;

        for (unsigned i = 0; i < count; i++) {
                uint64_t offset = doorbell->position++ & (doorbell->size - 1);
                uint8_t *page = machine_memory(stream->pages[offset / PAGE_BYTES]);

                page[offset % PAGE_BYTES] = (uint8_t) (bytes >> 8 * i);
        }
        stream->bytes_since_psb += count;
}

static uint64_t random_below(struct stream *stream, uint64_t bound) {
        stream->random = stream->random * 6364136223846793005ULL + stream->doorbell->habits * 2 + 1;
        return (stream->random >> 24) % bound;
}

/* Whether a habit shows this time. */
static bool strikes(struct stream *stream, unsigned habit, unsigned one_in) {
        return stream_has_habit(stream, habit) && random_below(stream, one_in) == 0;
}

static void put_padding(struct stream *stream) {
        if (strikes(stream, HABIT_PAD, 4))
                put(stream, 0, 1 + random_below(stream, 8));
}

/* Goes before a packet that happened at this TSC. One cycle is one TSC tick here. */
static void put_cycles(struct stream *stream, uint64_t tsc) {
        unsigned threshold = CONFIG_FIELD(stream->doorbell->config, CYC_THRESHOLD);
        uint64_t cycles;

        if (!is_enabled(stream, CONFIG_BIT_CYC) || tsc <= stream->last_cyc)
                return;

        cycles = tsc - stream->last_cyc;
        if (cycles < (1U << threshold) / 2)
                return;
        stream->last_cyc = tsc;

        /* Five bits, then seven at a time; each byte says whether another follows. */
        put(stream, (cycles & 0x1f) << 3 | (cycles > 0x1f ? 4 : 0) | OPCODE_CYC, 1);
        for (cycles >>= 5; cycles > 0; cycles >>= 7)
                put(stream, (cycles & 0x7f) << 1 | (cycles > 0x7f ? 1 : 0), 1);
}

/* How many 16-bit words of the address must be written. Three are sign-extended. */
static unsigned ip_words(const struct stream *stream, uint64_t ip) {
        uint64_t changed = ip ^ stream->last_ip;

        if (!stream->has_last_ip || changed >> 32)
                return 3;
        return changed >> 16 ? 2 : 1;
}

static void put_ip(struct stream *stream, enum ip_packet packet, uint64_t ip) {
        unsigned words = ip_words(stream, ip);

        put(stream, ip << 8 | words << 5 | packet, 1 + 2 * words);
        put_padding(stream);
        stream->last_ip = ip;
        stream->has_last_ip = true;
}

static void flush_branches(struct stream *stream) {
        if (stream->branches == NO_BRANCHES)
                return;

        put_cycles(stream, stream->first_branch_time);
        if (stream->branches >> (SHORT_TNT_BITS + 1))
                put(stream, stream->branches << 16 | OPCODE_LONG_TNT, 8);
        else
                put(stream, stream->branches << 1, 1);
        put_padding(stream);
        for (unsigned i = 0; i < stream->n_deferred; i++)
                put_ip(stream, PACKET_TIP, stream->deferred[i]);
        stream->branches = NO_BRANCHES;
        stream->n_deferred = 0;
}

/* The offset is the same on all CPUs, as a virtual machine's is. */
static uint64_t packet_time(const struct stream *stream, uint64_t tsc) {
        return stream_has_habit(stream, HABIT_TSC_OFFSET) ? tsc + (stream->doorbell->habits << 20) : tsc;
}

static uint64_t mtc_period(const struct stream *stream) {
        return (uint64_t) TSC_PER_CTC << CONFIG_FIELD(stream->doorbell->config, MTC_PERIOD);
}

void stream_start(struct stream *stream, struct doorbell *doorbell, uint64_t tsc) {
        /* The byte count outlives a stop. The last IP does not: hardware writes the next one in full. */
        stream->doorbell = doorbell;
        stream->pages = machine_memory(doorbell->page_list);
        stream->now = stream->last_cyc = packet_time(stream, tsc);
        stream->last_was_mtc = false;
        stream->mode_is_known = stream->has_last_ip = false;
        stream->branches = NO_BRANCHES;
        stream->n_deferred = 0;
}

/* The TSC may have been read before the last MTC was written. */
static uint64_t read_tsc(struct stream *stream) {
        uint64_t tsc = stream->now;

        if (stream->last_was_mtc && stream->last_mtc == tsc / mtc_period(stream) &&
            strikes(stream, HABIT_TSC_SLIP, 2))
                tsc = stream->last_mtc * mtc_period(stream) - random_below(stream, MAX_TSC_SLIP);
        stream->last_was_mtc = false;
        return stream->last_tsc = tsc > stream->last_tsc ? tsc : stream->now;
}

void stream_timestamp(struct stream *stream) {
        uint64_t tsc = read_tsc(stream), crystal = tsc / TSC_PER_CTC, fast_counter = tsc % TSC_PER_CTC;

        flush_branches(stream);
        stream->last_mtc = stream->now / mtc_period(stream);

        if (is_enabled(stream, CONFIG_BIT_TSC)) {
                put_cycles(stream, stream->now);
                put(stream, tsc << 8 | OPCODE_TSC, 8);
                if (is_enabled(stream, CONFIG_BIT_MTC))
                        put(stream, fast_counter << 40 | (crystal & 0xffff) << 16 | OPCODE_TMA, 7);
        }
        put(stream, stream->doorbell->bus_ratio << 16 | OPCODE_CBR, 4);
}

static bool mtc_is_due(const struct stream *stream) {
        return is_enabled(stream, CONFIG_BIT_MTC) &&
               stream->now >= (stream->last_mtc + 1) * mtc_period(stream);
}

static void put_next_mtc(struct stream *stream) {
        /* Emulated code is so slow that no TNT packet would fill up if each MTC forced it out. */
        if (!stream_has_habit(stream, HABIT_DEFERRED_TIP | HABIT_LONG_TNT))
                flush_branches(stream);
        stream->last_mtc++;
        stream->last_was_mtc = !strikes(stream, HABIT_DROPPED_MTC, 4);
        if (!stream->last_was_mtc)
                return;
        put_cycles(stream, stream->last_mtc * mtc_period(stream));
        put(stream, (stream->last_mtc & 0xff) << 8 | OPCODE_MTC, 2);
}

void stream_tick_once(struct stream *stream, uint64_t tsc) {
        stream->now = packet_time(stream, tsc);
        if (mtc_is_due(stream))
                put_next_mtc(stream);
}

void stream_advance(struct stream *stream, uint64_t tsc) {
        stream_tick_once(stream, tsc);
        while (mtc_is_due(stream)) {
                if (stream->now / mtc_period(stream) - stream->last_mtc >= MAX_MISSED_MTCS)
                        stream_timestamp(stream);
                else
                        put_next_mtc(stream);
        }
}

bool stream_psb_is_due(const struct stream *stream) {
        return stream->bytes_since_psb >= 2048U << CONFIG_FIELD(stream->doorbell->config, PSB_PERIOD);
}

void stream_psb(struct stream *stream, const uint64_t *ip) {
        flush_branches(stream);
        put(stream, HALF_OF_PSB, 8);
        put(stream, HALF_OF_PSB, 8);
        stream_timestamp(stream);

        stream->has_last_ip = false;
        stream->mode_is_known = ip != NULL;
        if (ip) {
                put(stream, OPCODE_MODE_EXEC_64, 2);
                stream_ip(stream, PACKET_FUP, *ip);
        }

        put(stream, OPCODE_PSBEND, 2);
        stream->bytes_since_psb = 0;
}

void stream_branch(struct stream *stream, bool taken) {
        if (stream->branches == NO_BRANCHES)
                stream->first_branch_time = stream->now;

        stream->branches = stream->branches << 1 | taken;
        if (stream->branches >> (stream_has_habit(stream, HABIT_LONG_TNT) ? LONG_TNT_BITS : SHORT_TNT_BITS))
                flush_branches(stream);
}

void stream_ip(struct stream *stream, enum ip_packet packet, uint64_t ip) {
        flush_branches(stream);
        if (packet != PACKET_FUP)
                put_cycles(stream, stream->now);
        put_ip(stream, packet, ip);
}

void stream_target(struct stream *stream, uint64_t ip) {
        if (stream_has_habit(stream, HABIT_DEFERRED_TIP) && stream->branches != NO_BRANCHES &&
            stream->n_deferred < MAX_DEFERRED_TIPS)
                stream->deferred[stream->n_deferred++] = ip;
        else
                stream_ip(stream, PACKET_TIP, ip);
}

void stream_enter_user(struct stream *stream, uint64_t ip) {
        if (!stream->mode_is_known)
                put(stream, OPCODE_MODE_EXEC_64, 2);
        stream->mode_is_known = true;
        stream_ip(stream, PACKET_TIP_PGE, ip);
}

void stream_leave_user(struct stream *stream) {
        flush_branches(stream);
        put_cycles(stream, stream->now);
        put(stream, OPCODE_TIP_PGD, 1);
}

void stream_overflow(struct stream *stream) {
        stream->branches = NO_BRANCHES;
        stream->n_deferred = 0;
        stream->has_last_ip = false;
        put(stream, OPCODE_OVF, 2);
}
