#include "lib/format/records.h"
#include "tests/unit/convert/perf-sample.h"
#include "tests/unit/unit.h"

#define CHUNK(offset, text) perf_sample_chunk(&sample, (offset), (text), sizeof(text) - 1)
#define CHECK_PACKETS(stream, text) CHECK(holds((stream), (text), sizeof(text) - 1))

static perf_sample sample;

/* Padding at the end does not count. */
static bool holds(const ptd_stream *stream, const char *packets, size_t size) {
        return stream->packets.size >= size && stream->packets.size < size + 8 &&
               memcmp(stream->packets.data, packets, size) == 0;
}

static const ptd_stream *thread_stream(const ptd_bundle *bundle) {
        REQUIRE(bundle && bundle->n_processes == 1 && bundle->processes->n_tasks == 1);
        return &bundle->processes->tasks->stream;
}

static const ptd_file *file_at(ptd_bundle *bundle, size_t process, uint64_t address, uint64_t time_ns) {
        static const ptd_file none = { .system_path = "nothing" };
        const ptd_mapping *mapping;

        ptd_process_sort_mappings(bundle->processes + process);
        mapping = ptd_process_find_mapping(bundle->processes + process, address, time_ns);
        return mapping ? bundle->files + mapping->file : &none;
}

static void add_switch_in(int32_t pid) {
        sample.pid = pid;
        perf_sample_record(&sample, PERF_RECORD_SWITCH, 0, NULL, 0, NULL);
}

/* Process 100 forks 101, which runs another program at the same address. 102 never runs. */
static void make_family(void) {
        const ptd_perf_task fork = { .pid = 101, .tid = 101, .parent_pid = 100, .parent_tid = 100 };

        perf_sample_start(&sample, (ptd_perf_pt_info){ .per_cpu = true }, true);
        perf_sample_comm(&sample, "parent", true);
        perf_sample_record(&sample, PERF_RECORD_ITRACE_START, 0, &(ptd_perf_ids){ 100, 100 }, 8, NULL);
        perf_sample_mmap(&sample, 0x1000, 0x3000, "/parent", NULL);
        perf_sample_record(&sample, PERF_RECORD_FORK, 0, &fork, sizeof(fork), NULL);
        add_switch_in(101);
        perf_sample_comm(&sample, "child", true);
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/child", "01234567890123456789");
        sample.pid = 102;
        perf_sample_comm(&sample, "idle", false);
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/idle", NULL);
        CHUNK(0, PTD_PSB "packets");
}

TEST(mappings_follow_fork_and_exec) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

        make_family();
        bundle = perf_sample_import(&sample);
        REQUIRE(bundle && bundle->n_processes == 2);
        CHECK_STRING(bundle->processes[1].name, "child");
        CHECK_STRING(file_at(bundle, 0, 0x1000, 100)->system_path, "/parent");
        CHECK_STRING(file_at(bundle, 1, 0x1000, 55)->system_path, "/parent");
        CHECK_STRING(file_at(bundle, 1, 0x1000, 75)->system_path, "/child");
        CHECK_STRING(file_at(bundle, 1, 0x2800, 75)->system_path, "nothing");
        CHECK_STRING(file_at(bundle, 1, 0x1000, 75)->build_id, "3031323334353637383930313233343536373839");
        CHECK_EQUAL(bundle->processes[0].n_execs, 0);
        CHECK_EQUAL(bundle->processes[1].n_execs, 1);
        CHECK_STRING(sample.warnings, "");
}

TEST(the_first_thread_gets_a_switch_in) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
        size_t count;

        make_family();
        bundle = perf_sample_import(&sample);
        REQUIRE(bundle && bundle->n_cpus == 1);
        REQUIRE(ptd_switches_parse(&bundle->cpus->switches, &switches, &count) == 0 && count == 2);
        CHECK(switches[0].tid == 100 && switches[0].time_ns == 20 && !switches[0].out);
        CHECK(switches[1].tid == 101 && switches[1].time_ns == 50 && !switches[1].out);
}

TEST(without_times_a_reused_address_is_missing_code) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

        perf_sample_start(&sample, (ptd_perf_pt_info){ 0 }, false);
        perf_sample_mmap(&sample, 0x1000, 0x3000, "/first", NULL);
        perf_sample_mmap(&sample, 0x2000, 0x4000, "/second", NULL);
        CHUNK(0, PTD_PSB);
        bundle = perf_sample_import(&sample);
        REQUIRE(bundle);
        CHECK_STRING(file_at(bundle, 0, 0x1fff, 0)->system_path, "/first");
        CHECK_CONTAINS(file_at(bundle, 0, 0x2000, 0)->missing, "two files");
        CHECK_CONTAINS(file_at(bundle, 0, 0x2fff, 99)->missing, "two files");
        CHECK_STRING(file_at(bundle, 0, 0x3000, 0)->system_path, "/second");
}

TEST(chunks_join_without_their_padding_and_break_at_losses) {
        const ptd_perf_aux full = { .offset = 3, .size = 4, .flags = PERF_AUX_FLAG_TRUNCATED };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        const ptd_stream *stream;

        perf_sample_start(&sample, (ptd_perf_pt_info){ 0 }, false);
        CHUNK(0, "abc");
        perf_sample_record(&sample, PERF_RECORD_AUX, 0, &full, sizeof(full), NULL);
        CHUNK(3, "defghijk");
        CHUNK(99, "xyz");
        bundle = perf_sample_import(&sample);
        stream = thread_stream(bundle);

        CHECK_PACKETS(stream, "abcdefghijkxyz");
        REQUIRE(stream->n_breaks == 2);
        CHECK_EQUAL(stream->breaks[0].offset, 7);
        CHECK_EQUAL(stream->breaks[1].offset, 11);
        CHECK_CONTAINS(sample.warnings, "larger -m");
}

TEST(what_snapshots_share_is_kept_once) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        const ptd_stream *stream;

        perf_sample_start(&sample, (ptd_perf_pt_info){ .snapshot = true, .per_cpu = true }, true);
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/program", NULL);
        add_switch_in(100);
        CHUNK(5, "old" PTD_PSB "one" PTD_PSB "tw\0");
        CHUNK(900, "ne" PTD_PSB "tw\0o" PTD_PSB "three");
        CHUNK(900, "ne" PTD_PSB "tw\0o" PTD_PSB "three");
        CHUNK(700, PTD_PSB "three!" PTD_PSB "four...");
        CHUNK(300, "x" PTD_PSB "nine");
        bundle = perf_sample_import(&sample);
        REQUIRE(bundle && bundle->n_cpus == 1);
        stream = &bundle->cpus->stream;

        CHECK_PACKETS(stream, "old" PTD_PSB "one" PTD_PSB "tw\0o" PTD_PSB "three!" PTD_PSB
                              "four...\0\0\0x" PTD_PSB "nine");
        CHECK(stream->wrapped);
        REQUIRE(stream->n_breaks == 1);
        CHECK_EQUAL(stream->packets.data[stream->breaks->offset], 'x');
}

static void add_stop(void) {
        const ptd_perf_aux stop = { .flags = PERF_AUX_FLAG_OVERWRITE };

        perf_sample_record(&sample, PERF_RECORD_AUX, 0, &stop, sizeof(stop), NULL);
}

static void add_exit(void) {
        const ptd_perf_task ended = { .pid = sample.pid, .tid = sample.pid };

        perf_sample_record(&sample, PERF_RECORD_EXIT, 0, &ended, sizeof(ended), NULL);
}

static void check_pause(const ptd_pause *pause, uint64_t cpu, uint64_t from_ns, uint64_t until_ns) {
        CHECK(pause->one_cpu && !pause->switches_stopped);
        CHECK_EQUAL(pause->cpu, cpu);
        CHECK_EQUAL(pause->from_ns, from_ns);
        CHECK_EQUAL(pause->until_ns, until_ns);
}

TEST(a_snapshot_is_a_pause_from_the_stop_to_the_restart) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

        perf_sample_start(&sample, (ptd_perf_pt_info){ .snapshot = true, .per_cpu = true }, true);
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/program", NULL);
        add_switch_in(100);
        add_stop(); /* at 30 */
        sample.cpu = 1;
        add_stop();
        add_exit(); /* at 50, and the cause of that stop */
        sample.time_ns = 100;
        CHUNK(0, PTD_PSB);
        sample.cpu = 0;
        CHUNK(0, PTD_PSB);

        sample.time_ns = 300;
        add_stop();
        CHUNK(16, "\0\x19\xc8\0\0\0\0\0\0"); /* a TSC of 200 */
        bundle = perf_sample_import(&sample);

        /* CPU 1 was never traced again, and the last snapshot is just the end. */
        REQUIRE(bundle && bundle->n_pauses == 2);
        check_pause(bundle->pauses, 0, 30, 200);
        check_pause(bundle->pauses + 1, 1, 50, 310);
}

TEST(a_cpu_that_is_started_late_has_a_pause) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        const ptd_perf_ids ids = { 100, 100 };

        perf_sample_start(&sample, (ptd_perf_pt_info){ .per_cpu = true }, true);
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/program", NULL);
        for (sample.cpu = 0; sample.cpu < 2; sample.cpu++) {
                add_switch_in(100);
                perf_sample_record(&sample, PERF_RECORD_ITRACE_START, 0, &ids, sizeof(ids), NULL);
                CHUNK(0, PTD_PSB);
        }
        bundle = perf_sample_import(&sample);
        REQUIRE(bundle && bundle->n_pauses == 1);
        check_pause(bundle->pauses, 1, 30, 50);
}

TEST(where_records_were_lost_the_thread_is_unknown) {
        const uint64_t id_and_count[] = { 0, 2 };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        PTD_AUTO(ptd_freep) ptd_switch *switches = NULL;
        size_t count;

        perf_sample_start(&sample, (ptd_perf_pt_info){ .per_cpu = true }, true);
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/program", NULL);
        add_switch_in(100); /* at 20 */
        sample.time_ns = 100;
        perf_sample_record(&sample, PERF_RECORD_LOST, 0, id_and_count, sizeof(id_and_count), NULL);
        sample.time_ns = 90;
        perf_sample_comm(&sample, "stamped first", false);
        CHUNK(0, PTD_PSB);
        bundle = perf_sample_import(&sample);

        REQUIRE(bundle && bundle->n_pauses == 1 && bundle->pauses->switches_stopped);
        CHECK(bundle->pauses->from_ns == 20 && bundle->pauses->until_ns == 100);
        CHECK(bundle->recording.end_ns > 100);
        REQUIRE(ptd_switches_parse(&bundle->cpus->switches, &switches, &count) == 0 && count == 4);
        CHECK(switches[1].tid == -1 && !switches[1].out);
        CHECK(switches[2].tid == -1 && switches[2].out && switches[2].time_ns == 100);
        CHECK(switches[3].tid == 100 && !switches[3].out);
}

TEST(an_id_that_is_used_again_is_alive_and_listed_once) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        const ptd_perf_task as_thread = { .pid = 100, .tid = 101, .parent_pid = 100, .parent_tid = 100 };

        make_family();
        perf_sample_record(&sample, PERF_RECORD_FORK, 0, &as_thread, sizeof(as_thread), NULL);
        sample.pid = 101;
        add_exit();
        perf_sample_comm(&sample, "again", true);
        bundle = perf_sample_import(&sample);

        REQUIRE(bundle && bundle->n_processes == 2 && bundle->processes[1].n_tasks == 1);
        CHECK_STRING(bundle->processes[1].tasks->name, "again");
        CHECK_EQUAL(bundle->processes[1].tasks->exit_ns, 0);
}

static void check_refused(const char *part) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = perf_sample_import(&sample);

        CHECK(!bundle);
        CHECK_CONTAINS(sample.err.message, part);
}

TEST(what_cannot_be_read_is_named) {
        perf_sample_start(&sample, (ptd_perf_pt_info){ .kind = 3 }, true);
        check_refused("CoreSight");

        perf_sample_start(&sample, (ptd_perf_pt_info){ .snapshot = true }, true);
        check_refused("SIGUSR2");
        memcpy(sample.bytes, "2ELIFREP", 8);
        check_refused("big-endian");
        sample.size = 0;
        check_refused("not a perf.data");

        perf_sample_start(&sample, (ptd_perf_pt_info){ .per_cpu = true }, false);
        CHUNK(0, PTD_PSB);
        check_refused("no clock");
}

TEST(a_file_that_is_cut_short_keeps_its_start) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

        perf_sample_start(&sample, (ptd_perf_pt_info){ 0 }, false);
        CHUNK(0, PTD_PSB "0123456789abcdef");
        sample.size -= 6;
        bundle = perf_sample_import(&sample);
        CHECK_EQUAL(thread_stream(bundle)->packets.size, 26);
        CHECK_CONTAINS(sample.warnings, "cut short");
}

TEST(damage_gives_a_bundle_or_a_message) {
        uint64_t seed = 1;

        for (unsigned round = 0; round < 3000; round++) {
                PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

                make_family();
                for (unsigned i = 0; i < 4; i++)
                        sample.bytes[unit_random(&seed) % sample.size] = unit_random(&seed);
                if (round % 4 == 0)
                        sample.size = unit_random(&seed) % sample.size;
                bundle = perf_sample_import(&sample);
                CHECK(!bundle == (sample.err.message[0] != '\0'));
        }
}
