/* The inner loops of the parser. They take short TNT, TIP, PAD, MTC and short CYC packets, which are nearly
 * all there are. Their order is too irregular for the CPU to predict, so the first loop treats all alike,
 * and only lists those that need more. */
#include "lib/decode/packets/parser.h"

/* Covers what is read of a packet, and the end of a segment, which has no sizes. */
#define MARGIN_BYTES 20
#define BATCH_BYTES 1024
#define CACHE_LINE_BYTES 64
/* The next segment is mostly the next to be parsed. */
#define PREFETCH_BYTES (16 * PTD_KIB)

#define MTC_OPCODE 0x59

/* What the first byte says of such a packet. Whole words can be added without being loaded first. */
static struct {
        uint64_t decisions[256]; /* a byte each */
        size_t n_decisions[256], n_targets[256], n_times[256];
} shapes;

/* Of a TIP. */
typedef struct address_form {
        uint64_t given, kept; /* bits */
        uint64_t sign;        /* the bit that is extended, or 0 */
} __attribute__((aligned(32))) address_form;

static address_form address_forms[8];

__attribute__((constructor)) static void fill_shapes(void) {
        for (unsigned first = 0; first < PTD_ELEMENTS(shapes.decisions); first++) {
                const uint8_t bytes[16] = { first };
                ptd_packet packet = ptd_packet_read(bytes, bytes + sizeof(bytes));

                shapes.n_times[first] = packet.type == PTD_PACKET_MTC || packet.type == PTD_PACKET_CYC;
                if (packet.type == PTD_PACKET_TNT) {
                        for (uint64_t bits = packet.payload; bits > 1;
                             bits >>= 1, shapes.n_decisions[first]++)
                                shapes.decisions[first] = shapes.decisions[first] << 8 | (bits & 1);
                        shapes.decisions[first] |= PTD_DECISION_FIRST;
                } else if (packet.type == PTD_PACKET_TIP && packet.ip_form != 0) {
                        uint64_t given = UINT64_MAX >> (8 * (9 - packet.size));

                        shapes.decisions[first] = PTD_DECISION_TARGET;
                        shapes.n_decisions[first] = shapes.n_targets[first] = 1;
                        address_forms[packet.ip_form] = packet.ip_form == 3
                                                                ? (address_form){ given, 0, given / 2 + 1 }
                                                                : (address_form){ given, ~given, 0 };
                }
        }
}

typedef uint8_t byte_vector __attribute__((vector_size(16)));

#define ALL_ONES_IF(condition) ((byte_vector) (condition))

static inline byte_vector load(const uint8_t *p) {
        byte_vector bytes;

        memcpy(&bytes, p, sizeof(bytes));
        return bytes;
}

/* A TIP with a whole address is too rare to be among them. */
static inline byte_vector sizes_without_cycles(byte_vector first) {
        return (~first & 1 & ALL_ONES_IF(first != 0x02)) | (ALL_ONES_IF(first == MTC_OPCODE) & 2) |
               (ALL_ONES_IF(first == 0x2d) & 3) | (ALL_ONES_IF(first == 0x4d) & 5) |
               (ALL_ONES_IF((first == 0x6d) | (first == 0x8d)) & 7);
}

/* Of one or two bytes, and not where erratum SKD007 may hide an overflow. */
static inline byte_vector cycle_sizes(byte_vector first, byte_vector second, byte_vector third) {
        return (ALL_ONES_IF((first & 7) == 3) & ALL_ONES_IF(second != 0xf3) & 1) |
               (ALL_ONES_IF((first & 7) == 7) & ALL_ONES_IF((second & 1) == 0) & ALL_ONES_IF(third != 0xf3) &
                2);
}

/* Each packet's place depends on the size of the one before, so the loop can go no faster than sizes are
 * found. Finding them for all bytes beforehand leaves one load in that chain. Zeros after them end the loop.
 */
static PTD_ALWAYS_INLINE void measure(const uint8_t *data, size_t size, bool with_cycles, uint8_t *out) {
        for (size_t at = 0; at < size; at += sizeof(byte_vector)) {
                byte_vector sizes = sizes_without_cycles(load(data + at));

                if (with_cycles)
                        sizes |= cycle_sizes(load(data + at), load(data + at + 1), load(data + at + 2));
                memcpy(out + at, &sizes, sizeof(sizes));
        }
        memset(out + size, 0, sizeof(byte_vector));
}

typedef struct time_packet {
        uint32_t at, n_decisions; /* before it */
} time_packet;

/* What the first loop has found. */
typedef struct batch {
        size_t end, n_decisions, n_targets, n_times;
        uint32_t targets[BATCH_BYTES / 3 + 2]; /* where their packets are */
        time_packet times[BATCH_BYTES + 1];
} batch;

static PTD_NOINLINE void list_packets(const ptd_parsed_segment *s, size_t at, batch *restrict ret) {
        const uint8_t *data = s->data, *sizes = s->sizes;
        uint8_t *decisions = s->decisions;
        size_t n_decisions = s->n_decisions, n_targets = 0, n_times = 0;

        for (size_t size; (size = sizes[at]) != 0; at += size) {
                size_t first = data[at];

                memcpy(decisions + n_decisions, &shapes.decisions[first], sizeof(*shapes.decisions));
                ret->targets[n_targets] = at;
                ret->times[n_times].at = at;
                ret->times[n_times].n_decisions = n_decisions;
                n_decisions += shapes.n_decisions[first];
                n_targets += shapes.n_targets[first];
                n_times += shapes.n_times[first];
        }
        ret->end = at;
        ret->n_decisions = n_decisions;
        ret->n_targets = n_targets;
        ret->n_times = n_times;
}

/* Returns how many come before the first that leads into or out of the kernel. */
static PTD_NOINLINE size_t read_targets(const ptd_parser *r, const batch *found) {
        const uint8_t *data = r->parsed->data;
        uint64_t *out = r->parsed->targets + r->parsed->n_targets, address = r->last_address;
        size_t i, count = found->n_targets;

        for (i = 0; i < count; i++) {
                const uint8_t *p = data + found->targets[i];
                const address_form *form = &address_forms[*p >> 5];
                uint64_t next;

                memcpy(&next, p + 1, sizeof(next));
                next = (address & form->kept) | (((next & form->given) ^ form->sign) - form->sign);
                if (PTD_UNLIKELY((int64_t) (address ^ next) < 0))
                        break;
                out[i] = address = next;
        }
        return i;
}

/* ptd_parser_cyc(), for those up to the next MTC. A tick has come before. */
static const time_packet *read_cycles(ptd_parser *r, const time_packet *time, const time_packet *end) {
        ptd_parsed_segment *s = r->parsed;
        const uint8_t *data = s->data;
        ptd_tick *tick = s->ticks + s->n_ticks - 1;
        ptd_packet_clock clock = r->clock;
        uint32_t tick_decision = r->tick_decision;
        uint64_t tsc = tick->tsc;

        for (const uint8_t *p; time < end && *(p = data + time->at) != MTC_OPCODE; time++) {
                uint64_t estimate;

                clock.cycles += (p[0] >> 3) | (p[1] & -((p[0] >> 2) & 1)) << 4;
                estimate = ptd_clock_estimate(&clock);
                tsc = PTD_MAX(tsc, estimate);
                tick += tick_decision != time->n_decisions;
                *tick = (ptd_tick){ .tsc = tsc, .decision = time->n_decisions };
                tick_decision = time->n_decisions;
        }
        r->clock.cycles = clock.cycles;
        r->tick_decision = tick_decision;
        s->n_ticks = tick + 1 - s->ticks;
        return time;
}

static void read_times(ptd_parser *r, const batch *found) {
        ptd_parsed_segment *s = r->parsed;

        for (const time_packet *time = found->times, *end = time + found->n_times; time < end;)
                if (s->data[time->at] == MTC_OPCODE) {
                        s->n_decisions = time->n_decisions;
                        ptd_parser_mtc(r, s->data[(time++)->at + 1]);
                } else {
                        time = read_cycles(r, time, end);
                }
}

static void measure_batch(ptd_parser *r, size_t at) {
        const ptd_parsed_segment *s = r->parsed;
        size_t size = PTD_MIN(BATCH_BYTES, s->size - MARGIN_BYTES - at);

        r->measured = at + size;
        r->measured_cycles = r->saw_cyc;
        if (r->saw_cyc)
                measure(s->data + at, size, true, s->sizes + at);
        else
                measure(s->data + at, size, false, s->sizes + at);
        for (size_t ahead = 0; ahead < size; ahead += CACHE_LINE_BYTES)
                __builtin_prefetch((const void *) ((uintptr_t) s->data + at + PREFETCH_BYTES + ahead), 0, 2);
}

/* Returns whether it has come to the end of what is measured. */
static bool skim_batch(ptd_parser *r) {
        ptd_parsed_segment *s = r->parsed;
        size_t at = r->next - s->data, n_targets;
        batch found;

        if (at >= r->measured || r->measured_cycles != r->saw_cyc)
                measure_batch(r, at);
        list_packets(s, at, &found);
        n_targets = read_targets(r, &found);
        if (n_targets < found.n_targets) {
                s->sizes[found.targets[n_targets]] = 0;
                list_packets(s, at, &found);
        }
        read_times(r, &found);

        s->n_decisions = found.n_decisions;
        s->n_targets += n_targets;
        if (n_targets > 0)
                r->last_address = s->targets[s->n_targets - 1];
        r->next = s->data + found.end;
        return found.end >= r->measured;
}

void ptd_parser_skim(ptd_parser *r) {
        while (r->end - r->next > MARGIN_BYTES && skim_batch(r))
                continue;
}
