/* Files that perf wrote with options that change their form. */
#include <zstd.h>

#include "tests/unit/convert/perf-sample.h"
#include "tests/unit/unit.h"

#define MS PTD_NS_PER_MSEC

static perf_sample sample;

static struct perf_event_attr *event_of_sample(void) {
        return (struct perf_event_attr *) (sample.bytes + 16 + sizeof(struct perf_event_header));
}

static void check_refused(const char *part) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = perf_sample_import(&sample);

        CHECK(!bundle);
        CHECK_CONTAINS(sample.err.message, part);
}

static void start_with_config(uint64_t config) {
        perf_sample_start(&sample, (ptd_perf_pt_info){ 0 }, true);
        perf_sample_chunk(&sample, 0, PTD_PSB, PTD_PSB_SIZE);
        event_of_sample()->config |= config;
}

TEST(settings_that_leave_too_little_are_refused_by_name) {
        start_with_config(PTD_PT_CONFIG_NO_TNT);
        check_refused("notnt");
        start_with_config(PTD_PT_CONFIG_PT);
        check_refused("branch=0");
        start_with_config(PTD_PT_CONFIG_EVENT);
        check_refused("event=1");
        start_with_config(0);
        event_of_sample()->aux_output = 1;
        check_refused("aux-output");
        start_with_config(0);
        (&event_of_sample()->aux_sample_size)[1] = 1;
        check_refused("aux-action");
}

/* In two records, the second of which is of the newer kind. */
static void add_compressed(const void *records, size_t size) {
        uint8_t packed[sizeof(uint64_t) + 8192], *stream = packed + sizeof(uint64_t);
        size_t packed_size = ZSTD_compress(stream, sizeof(packed) - sizeof(uint64_t), records, size, 1);
        const uint64_t rest = packed_size - 16;

        REQUIRE(!ZSTD_isError(packed_size) && packed_size > 16);
        perf_sample_record(&sample, PTD_PERF_RECORD_COMPRESSED, 0, stream, 16, NULL);
        memcpy(stream + 8, &rest, sizeof(rest));
        perf_sample_record(&sample, PTD_PERF_RECORD_COMPRESSED2, 0, stream + 8, sizeof(rest) + rest, NULL);
}

TEST(compressed_records_are_read_across_their_parts) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;
        size_t start;

        start_with_config(0);
        start = sample.size;
        perf_sample_comm(&sample, "packed", true);
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/program", NULL);
        add_compressed(sample.bytes + start, PTD_EXCHANGE(sample.size, start) - start);
        bundle = perf_sample_import(&sample);

        REQUIRE(bundle && bundle->n_processes == 1 && bundle->n_files == 1);
        CHECK_STRING(bundle->processes->name, "packed");
        CHECK_STRING(bundle->files->system_path, "/program");
        CHECK_STRING(sample.warnings, "");
}

TEST(damaged_compressed_records_are_a_warning) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = NULL;

        start_with_config(0);
        perf_sample_record(&sample, PTD_PERF_RECORD_COMPRESSED, 0, "nonsense", 8, NULL);
        bundle = perf_sample_import(&sample);
        CHECK(bundle);
        CHECK_CONTAINS(sample.warnings, "damaged");
}

TEST(compressed_records_that_grow_beyond_reason_are_refused) {
        PTD_AUTO(ptd_freep) void *zeros = calloc(32, PTD_MIB);

        REQUIRE(zeros);
        start_with_config(0);
        add_compressed(zeros, 32 * PTD_MIB);
        check_refused("500 times");
}

static void start_controlled(uint64_t switches) {
        const uint64_t feature = PTD_PERF_FEATURE_COMMAND_LINE;

        perf_sample_start(&sample, (ptd_perf_pt_info){ .per_cpu = true, .switches = switches }, true);
        perf_sample_record(&sample, PTD_PERF_RECORD_FEATURE, 0, &feature, sizeof(feature),
                           "--control=fifo:a");
        perf_sample_mmap(&sample, 0x1000, 0x2000, "/program", NULL);
}

static void add_switch(uint64_t time_ms, int32_t pid, bool out) {
        sample.time_ns = time_ms * MS;
        sample.pid = pid;
        perf_sample_record(&sample, PERF_RECORD_SWITCH, out ? PERF_RECORD_MISC_SWITCH_OUT : 0, NULL, 0,
                           NULL);
}

/* The CPU's ring gets its next eight bytes, a TSC packet, and stops. */
static void add_traced_time(unsigned number, uint64_t from_ms, uint64_t until_ms) {
        const uint64_t packet = from_ms * MS << 8 | 0x19;
        const ptd_perf_aux aux = { .offset = number * sizeof(packet), .size = sizeof(packet) };

        sample.time_ns = until_ms * MS;
        perf_sample_record(&sample, PERF_RECORD_AUX, 0, &aux, sizeof(aux), NULL);
        perf_sample_chunk(&sample, aux.offset, &packet, sizeof(packet));
}

static void check_pause(uint64_t from_ms, uint64_t until_ms) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = perf_sample_import(&sample);

        REQUIRE(bundle && bundle->n_pauses == (until_ms != 0));
        if (until_ms == 0)
                return;
        CHECK_EQUAL(bundle->pauses->from_ns / MS, from_ms);
        CHECK_EQUAL(bundle->pauses->until_ns / MS, until_ms);
        CHECK(bundle->pauses->switches_stopped && !bundle->pauses->one_cpu);
}

TEST(a_thread_that_keeps_its_cpu_untraced_shows_a_pause) {
        start_controlled(PTD_PERF_SWITCHES_PER_TASK);
        add_switch(1, 100, false);
        add_traced_time(0, 1, 500);
        add_traced_time(1, 510, 900);
        check_pause(500, 510);
}

TEST(a_thread_that_leaves_twice_shows_a_pause) {
        start_controlled(PTD_PERF_SWITCHES_PER_TASK);
        add_switch(1, 100, false);
        add_switch(5, 100, true);
        add_traced_time(0, 1, 5);
        add_switch(900, 100, true);
        add_traced_time(1, 800, 900);
        check_pause(5, 800);
}

static void sleep_beside(int32_t other_pid) {
        start_controlled(PTD_PERF_SWITCHES_CPU_WIDE);
        add_switch(1, 100, false);
        add_switch(5, 100, true);
        add_traced_time(0, 1, 5);
        add_switch(6, other_pid, false);
        add_switch(2000, 100, false);
        add_traced_time(1, 2000, 2005);
}

TEST(a_sleep_is_a_pause_only_if_another_program_seems_to_run_through_it) {
        sleep_beside(0);
        check_pause(0, 0);
        sleep_beside(77);
        check_pause(6, 2000);
        CHECK_STRING(sample.warnings, "");
}
