/* Each inner loop of the parser must find what libipt's encoder was given. */
#include "lib/decode/packets/parsed.h"
#include "tests/unit/decode/made.h"

#define SEEDS 300
#define PACKETS 400
#define SHORT_TNT_LIMIT 6
#define LONG_TNT_LIMIT 47

typedef struct written {
        made_stream stream;
        uint64_t random, address, n_mtcs;
        uint8_t decisions[PACKETS * LONG_TNT_LIMIT];
        uint64_t targets[PACKETS];
        uint32_t tick_decisions[PACKETS];
        size_t n_decisions, n_targets, n_ticks;
} written;

static uint64_t below(written *w, uint64_t limit) {
        return unit_random(&w->random) % limit;
}

static void write_bits(written *w, enum pt_packet_type type, unsigned count) {
        uint64_t bits = below(w, UINT64_C(1) << count);

        made_packet(&w->stream, (struct pt_packet){ .type = type, .payload.tnt = { count, bits } });
        for (unsigned i = 0; i < count; i++)
                w->decisions[w->n_decisions++] =
                        ((bits >> (count - 1 - i)) & 1) | (i == 0 ? PTD_DECISION_FIRST : 0);
}

/* Most of its bytes look like the start of a packet. */
static uint64_t misleading_address(written *w) {
        static const uint8_t firsts[] = { 0x2d, 0x4d, 0x6d, 0x8d, 0x59, 0x02, 0x00, 0xfe };
        uint64_t address = 0;

        for (unsigned i = 0; i < sizeof(address); i++)
                address = address << 8 | (below(w, 4) ? firsts[below(w, sizeof(firsts))] : below(w, 256));
        return address;
}

static void write_target(written *w) {
        static const struct {
                enum pt_ip_compression form;
                unsigned n_bits;
        } forms[] = {
                { pt_ipc_update_16, 16 },
                { pt_ipc_update_32, 32 },
                { pt_ipc_update_48, 48 },
                { pt_ipc_sext_48, 48 },
        };
        size_t i = below(w, PTD_ELEMENTS(forms));
        uint64_t mask = (UINT64_C(1) << forms[i].n_bits) - 1, bits = misleading_address(w) & mask;

        /* Few lead into the kernel, and they stay there for a while. */
        if (below(w, 16) != 0)
                bits &= ~(UINT64_C(1) << 47);
        made_packet(&w->stream,
                    (struct pt_packet){ .type = ppt_tip, .payload.ip = { forms[i].form, bits } });
        w->address = forms[i].form == pt_ipc_sext_48 ? (uint64_t) ((int64_t) (bits << 16) >> 16)
                                                     : (w->address & ~mask) | bits;
        w->targets[w->n_targets++] = w->address;
        w->decisions[w->n_decisions++] = PTD_DECISION_TARGET;
}

static void write_tick(written *w) {
        made_packet(&w->stream, (struct pt_packet){ .type = ppt_mtc, .payload.mtc.ctc = ++w->n_mtcs });
        if (w->n_ticks == 0 || w->tick_decisions[w->n_ticks - 1] != w->n_decisions)
                w->tick_decisions[w->n_ticks++] = w->n_decisions;
}

/* The share of targets differs from seed to seed, so windows hold from none to as many as fit. */
static void write_stream(written *w, uint64_t seed) {
        *w = (written){ .stream = made_stream_new(), .random = seed, .address = 0x1000 };
        made_packets(&w->stream, "sync:25600,1000");

        for (size_t left = PACKETS - 1 - below(w, 64); left > 0; left--) {
                uint64_t kind = below(w, 64);

                if (below(w, 10) < seed % 11)
                        write_target(w);
                else if (kind == 0)
                        write_bits(w, ppt_tnt_64, 1 + below(w, LONG_TNT_LIMIT));
                else if (kind < 6)
                        write_tick(w);
                else if (kind < 12)
                        made_packets(&w->stream, "pad");
                else
                        write_bits(w, ppt_tnt_8, seed % 3 ? 1 + below(w, SHORT_TNT_LIMIT) : SHORT_TNT_LIMIT);
        }
}

static void check_parsed(const ptd_parsed_segment *parsed, const written *w) {
        size_t misplaced = 0;

        REQUIRE(parsed->n_stretches == 1 && parsed->stretches->end_decision == w->n_decisions &&
                parsed->n_targets == w->n_targets &&
                parsed->n_ticks - parsed->stretches->first_tick == w->n_ticks);
        CHECK(memcmp(parsed->decisions, w->decisions, w->n_decisions) == 0);
        CHECK(memcmp(parsed->targets, w->targets, w->n_targets * sizeof(*w->targets)) == 0);
        for (size_t i = 0; i < w->n_ticks; i++)
                misplaced +=
                        parsed->ticks[parsed->stretches->first_tick + i].decision != w->tick_decisions[i];
        CHECK_EQUAL(misplaced, 0);
}

TEST(each_inner_loop_finds_what_was_written) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_bundle();
        const ptd_timing timing = ptd_timing_of(bundle, 0);
        static written w;

        for (uint64_t seed = 1; seed <= SEEDS; seed++) {
                write_stream(&w, seed);

                ptd_blob packets = made_stream_finish(&w.stream);
                const ptd_segment segment = { .end = packets.size, .readable_end = packets.size };

                for (unsigned wide = 0; wide <= ptd_can_parse_wide(); wide++) {
                        PTD_AUTO(ptd_parsed_clear) ptd_parsed_segment parsed = {};
                        const ptd_parse_options options = { .timing = &timing, .wide = wide };

                        REQUIRE(ptd_parse_segment(&parsed, &options, packets.data, &segment) == 0);
                        check_parsed(&parsed, &w);
                }
                ptd_blob_clear(&packets);
        }
}
