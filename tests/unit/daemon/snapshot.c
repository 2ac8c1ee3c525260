/* What the daemon does to a bundle before writing it. */
#include "daemon/capture/trigger/core-dump.h"
#include "daemon/recording/compact.h"
#include "daemon/recording/process.h"
#include "lib/format/records.h"
#include "tests/unit/unit.h"

#define BLOCK_BYTES 32
#define N_BLOCKS 6
#define STEP_NS PTD_NS_PER_MSEC

/* Block i begins at (i + 1) steps, and its last byte is i. */
static ptd_blob make_blocks(void) {
        /* A header's packets may come in any order. Here a PAD and a MODE.Exec precede the TSC. */
        static const char before_tsc[] = PTD_PSB "\x00\x99\x01";
        static const uint8_t psbend[] = { 0x02, 0x23 };
        uint8_t *data = calloc(N_BLOCKS, BLOCK_BYTES);

        for (uint64_t i = 0; i < N_BLOCKS; i++) {
                uint8_t *block = data + i * BLOCK_BYTES;
                uint64_t packet = (i + 1) * STEP_NS << 8 | 0x19;

                memcpy(block, before_tsc, sizeof(before_tsc) - 1);
                memcpy(block + sizeof(before_tsc) - 1, &packet, sizeof(packet));
                memcpy(block + sizeof(before_tsc) - 1 + sizeof(packet), psbend, sizeof(psbend));
                block[BLOCK_BYTES - 1] = i;
        }
        return (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = data, .size = N_BLOCKS * BLOCK_BYTES };
}

static ptd_bundle *make_bundle(const ptd_switch *switches, size_t count) {
        ptd_bundle *bundle = ptd_bundle_new();
        ptd_cpu *cpu = PTD_APPEND(bundle->cpus, bundle->n_cpus);

        bundle->conversion.mult = 1;
        cpu->stream.packets = make_blocks();
        REQUIRE(ptd_switches_encode(switches, count, &cpu->switches) == 0);
        for (int pid = 10; pid <= 11; pid++)
                PTD_APPEND(bundle->processes, bundle->n_processes)->pid = pid;
        return bundle;
}

TEST(compacting_keeps_the_blocks_and_processes_that_ran) {
        const ptd_switch switches[] = {
                { .time_ns = 2200000, .pid = 10, .tid = 10 },
                { .time_ns = 2300000, .pid = 10, .tid = 10, .out = true },
                { .time_ns = 3200000, .pid = 99, .tid = 99 },
                { .time_ns = 3300000, .pid = 99, .tid = 99, .out = true },
                { .time_ns = 4500000, .pid = 10, .tid = 10 },
                { .time_ns = 5500000, .pid = 10, .tid = 10, .out = true },
        };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = make_bundle(switches, PTD_ELEMENTS(switches));
        ptd_stream *stream = &bundle->cpus[0].stream;

        *PTD_APPEND(stream->breaks, stream->n_breaks) = (ptd_break){ 4 * BLOCK_BYTES, strdup("reopened") };

        REQUIRE(ptd_bundle_compact(bundle, NULL) == 0);
        REQUIRE(stream->packets.size == 3 * BLOCK_BYTES && stream->n_breaks == 2);
        CHECK_EQUAL(stream->packets.data[BLOCK_BYTES - 1], 1);
        CHECK_EQUAL(stream->packets.data[2 * BLOCK_BYTES - 1], 3);
        CHECK_EQUAL(stream->packets.data[3 * BLOCK_BYTES - 1], 4);
        CHECK_EQUAL(stream->breaks[0].offset, BLOCK_BYTES);
        CHECK_EQUAL(stream->breaks[1].offset, 2 * BLOCK_BYTES);
        CHECK_STRING(stream->breaks[1].cause, "reopened");
        CHECK_EQUAL(bundle->n_processes, 1);
}

TEST(compacting_keeps_a_pinned_thread_and_empties_an_unused_cpu) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *pinned = make_bundle(NULL, 0), *unused = make_bundle(NULL, 0);

        pinned->cpus[0].running_pid = pinned->cpus[0].running_tid = 11;
        REQUIRE(ptd_bundle_compact(pinned, NULL) == 0 && pinned->n_processes == 1);
        CHECK_EQUAL(pinned->processes[0].pid, 11);
        CHECK_EQUAL(pinned->cpus[0].stream.packets.size, N_BLOCKS * BLOCK_BYTES);

        REQUIRE(ptd_bundle_compact(unused, NULL) == 0);
        CHECK_EQUAL(unused->cpus[0].stream.packets.size, 0);
}

TEST(the_core_dump_hint_follows_the_pattern) {
        static const char *const cases[][2] = {
                { "|/lib/systemd/systemd-coredump %P %u", "coredumpctl info 7" },
                { "|/usr/share/apport/apport -p%p", "handed it to /usr/share/apport/apport, as process 7" },
                { "/var/crash/%e.%p.%i.%s.%t%%%", "the file /var/crash/web.7.8.11.*%, if" },
                { "core", "the file core.7 in the program's working directory" },
        };
        const ptd_core_facts facts = { .tid = 8, .name = "web" };

        for (size_t i = 0; i < PTD_ELEMENTS(cases); i++) {
                PTD_AUTO(ptd_trigger_record_clear)
                ptd_trigger_record trigger = { .pid = 7, .death.signal = 11 };

                ptd_core_dump_describe(cases[i][0], true, &facts, &trigger);
                CHECK_CONTAINS(trigger.core_dump, cases[i][1]);
        }
}

TEST(the_core_of_a_container_has_its_own_pid_in_its_name) {
        const ptd_core_facts facts = { .own_pid = 1, .executable = "/opt/web", .directory = "/srv/[a]" };
        PTD_AUTO(ptd_trigger_record_clear) ptd_trigger_record trigger = { .pid = 7 };

        ptd_core_dump_describe("core-%p-%P-%E-%f-%t", true, &facts, &trigger);
        CHECK_STRING(trigger.core.path, "/srv/\\[a]/core-1-7-!opt!web-web-*");
        CHECK_EQUAL(trigger.core.pid, 1);
}

TEST(a_program_cannot_claim_a_thread_of_another) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = make_bundle(NULL, 0);

        PTD_APPEND(bundle->processes[1].tasks, bundle->processes[1].n_tasks)->tid = 12;
        bundle->trigger = (ptd_trigger_record){ .kind = PTD_TRIGGER_PROGRAM, .pid = 11, .tid = 12 };
        ptd_bundle_complete_trigger(bundle);
        CHECK_EQUAL(bundle->trigger.tid, 12);

        bundle->trigger.pid = 10;
        ptd_bundle_complete_trigger(bundle);
        CHECK_EQUAL(bundle->trigger.tid, 0);
}
