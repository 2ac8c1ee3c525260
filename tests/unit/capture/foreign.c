#include "daemon/capture/snapshot/foreign.h"
#include "lib/bundle/schedule.h"
#include "lib/format/packet.h"
#include "tests/unit/unit.h"

#define OWN 10
#define OTHER 99
#define MAX_ADDRESSES 4096

typedef struct made_trace {
        uint8_t bytes[64 * 1024];
        size_t size;
        uint64_t last_ip;
        ptd_switch_list switches;
        uint64_t own_addresses[MAX_ADDRESSES];
        size_t n_own, n_own_tnts;
} made_trace;

static void put(made_trace *t, const void *bytes, size_t size) {
        memcpy(t->bytes + t->size, bytes, size);
        t->size += size;
}

static void put_tsc(made_trace *t, uint64_t tsc) {
        put(t, &(uint64_t){ tsc << 8 | 0x19 }, 8);
}

/* As short as the address before allows. */
static void put_address(made_trace *t, uint8_t opcode, uint64_t address, bool own) {
        unsigned form = address >> 16 == t->last_ip >> 16 ? 1 : address >> 32 == t->last_ip >> 32 ? 2 : 3;

        put(t, &(uint8_t){ opcode | form << 5 }, 1);
        put(t, &address, 2 * (size_t) form);
        t->last_ip = address;
        if (own)
                t->own_addresses[t->n_own++] = address;
}

static void put_header(made_trace *t, uint64_t tsc, uint64_t address, bool own) {
        put(t, PTD_PSB, PTD_PSB_SIZE);
        t->last_ip = 0;
        put_tsc(t, tsc);
        if (address)
                put_address(t, 0x1d, address, own);
        put(t, "\x02\x23", 2);
}

static void put_slice(made_trace *t, int32_t pid, uint64_t from_ns, uint64_t until_ns) {
        REQUIRE(ptd_switch_list_imply(&t->switches, pid, pid, false, from_ns) == 0);
        REQUIRE(ptd_switch_list_imply(&t->switches, pid, pid, true, until_ns) == 0);
}

/* Both programs lie in the same places, so that one's addresses are compressed against the other's. */
static void put_run(made_trace *t, bool own, uint64_t *seed, uint64_t tsc) {
        static const uint64_t bases[] = { 0x400000, 0x410000, 0x7f0000400000 };

        put_address(t, 0x11, bases[unit_random(seed) % 3] + own, own);
        put(t, "\x06", 1);
        t->n_own_tnts += own;
        if (tsc && unit_random(seed) % 4 == 0)
                put_header(t, tsc, bases[0] + own, own);
        put_address(t, 0x0d, bases[unit_random(seed) % 3] + own, own);
        put(t, "\x01", 1);
}

static ptd_bundle *filter(made_trace *t, uint64_t foreign_from_ns, pid_t leaver) {
        ptd_pause_entry time = { .from_ns = foreign_from_ns, .until_ns = PTD_NEVER };
        ptd_foreign foreign = { .times = { &time, 1 }, .leavers = { &leaver, leaver != 0 } };
        ptd_bundle *bundle = ptd_bundle_new();
        ptd_cpu *cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);

        bundle->conversion.mult = 1;
        bundle->recording.end_ns = PTD_NS_PER_SEC;
        PTD_APPEND(bundle->processes, bundle->n_processes)->pid = OWN;
        cpu->stream.packets = (ptd_blob){ .storage = PTD_BLOB_BORROWED, .data = t->bytes, .size = t->size };
        REQUIRE(ptd_switch_list_store(&t->switches, cpu) == 0);
        ptd_switch_list_clear(&t->switches);
        REQUIRE(ptd_foreign_remove_packets(&foreign, bundle) == 0);
        return bundle;
}

static void check_only_own(const made_trace *t, const ptd_bundle *bundle) {
        const ptd_blob *packets = &bundle->cpus[0].stream.packets;
        size_t n_addresses = 0, n_tnts = 0;
        uint64_t ip = 0;

        for (size_t offset = 0; offset < packets->size;) {
                ptd_packet packet = ptd_packet_read(packets->data + offset, packets->data + packets->size);

                REQUIRE(packet.type != PTD_PACKET_BAD && packet.type != PTD_PACKET_CUT);
                ip = packet.type == PTD_PACKET_PSB ? 0
                     : packet.ip_form              ? ptd_packet_address(&packet, ip)
                                                   : ip;
                if (packet.ip_form)
                        REQUIRE(ip == t->own_addresses[n_addresses++]);
                n_tnts += packet.type == PTD_PACKET_TNT;
                offset += packet.size;
        }
        CHECK_EQUAL(n_addresses, t->n_own);
        CHECK_EQUAL(n_tnts, t->n_own_tnts);
}

TEST(all_of_the_targets_runs_stay_and_none_of_anothers) {
        for (uint64_t seed = 1, round = 0; round < 20; round++) {
                PTD_AUTO(ptd_freep) made_trace *t = calloc(1, sizeof(*t));
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

                /* A wrapped ring begins in the middle of anyone's run. */
                put(t, "\x06\x2d\x00\x10", 4);
                put_header(t, 500, 0, false);
                for (uint64_t time = 1000; time < 200000; time += 1000) {
                        bool own = unit_random(&seed) % 3 == 0;

                        put_slice(t, own ? OWN : OTHER, time, time + 900);
                        put_tsc(t, time + 100);
                        put_run(t, own, &seed, time + 200);
                        put_run(t, own, &seed, 0);
                        put_tsc(t, time + 800);
                        if (unit_random(&seed) % 8 == 0)
                                put_header(t, time + 850, 0, false);
                }
                bundle = filter(t, 1, 0);
                check_only_own(t, bundle);
                CHECK_EQUAL(bundle->n_pauses, 0);
        }
}

TEST(a_run_that_may_be_anothers_becomes_a_pause_unless_the_ring_was_the_targets_alone) {
        for (int alone = 0; alone < 2; alone++) {
                PTD_AUTO(ptd_freep) made_trace *t = calloc(1, sizeof(*t));
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

                put_slice(t, OWN, 1000, 1900);
                put_slice(t, OTHER, 2000, 2900);
                put_header(t, 1500, 0, false);
                put_run(t, alone, &(uint64_t){ 1 }, 0);
                put_tsc(t, 2500);
                bundle = filter(t, alone ? 3000 : 1, 0);
                check_only_own(t, bundle);
                REQUIRE(bundle->n_pauses == !alone);
                CHECK(alone || (bundle->pauses[0].from_ns == 1500 && bundle->pauses[0].one_cpu));
        }
}

TEST(a_process_that_left_the_cgroup_is_the_targets_only_until_its_last_switch) {
        PTD_AUTO(ptd_freep) made_trace *t = calloc(1, sizeof(*t));
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

        put_slice(t, OWN, 1000, 1900);
        REQUIRE(ptd_switch_list_imply(&t->switches, OWN, OWN, false, 3000) == 0);
        for (uint64_t time = 1500; time < 4000; time += 1000) {
                put_header(t, time, 0, false);
                put_run(t, time == 1500, &(uint64_t){ time }, 0);
                put_tsc(t, time + 100);
        }
        bundle = filter(t, 1, OWN);
        check_only_own(t, bundle);
}
