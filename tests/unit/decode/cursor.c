#include "tests/unit/decode/made.h"

static const char packets[] = "sync:1000 pge:1000 tnt:T mtc:1100 tnt:N sync:1150,1004 tnt:NT pgd";

TEST(tells_all_about_an_item) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_thread_bundle(packets);
        ptd_trace *trace = made_open(bundle, (ptd_trace_options){});
        ptd_cursor *cursor;
        uint64_t value = 0;
        uint32_t cpu;

        REQUIRE(ptd_cursor_new(ptd_trace_thread(trace, 0), &cursor, NULL) == 0);
        CHECK_EQUAL(ptd_cursor_next(cursor, PTD_FORWARD), 0);

        CHECK_EQUAL(ptd_cursor_seek(cursor, 3, PTD_SEEK_START), 1);
        CHECK_EQUAL(ptd_cursor_flow(cursor), PTD_FLOW_BRANCH_TAKEN);
        CHECK_EQUAL(ptd_cursor_seek(cursor, 3, PTD_SEEK_CURRENT), 1);
        CHECK_EQUAL(ptd_cursor_event(cursor), PTD_EVENT_CLOCK_TICK);
        CHECK_EQUAL(ptd_cursor_next(cursor, PTD_FORWARD), 1);
        CHECK_EQUAL(ptd_cursor_flow(cursor), PTD_FLOW_BRANCH_NOT_TAKEN);
        CHECK(ptd_cursor_hardware_clock(cursor, &value) && value == 1100);
        CHECK(ptd_cursor_time(cursor, &value) && value == 1100);
        CHECK(!ptd_cursor_cpu(cursor, &cpu));

        CHECK_EQUAL(ptd_cursor_seek(cursor, -1, PTD_SEEK_END), 1);
        CHECK_EQUAL(ptd_cursor_address(cursor), 0x100b);
        CHECK_EQUAL(ptd_cursor_flow(cursor), PTD_FLOW_FAR_CALL);

        /* What finds nothing leaves the cursor where it is. */
        CHECK_EQUAL(ptd_cursor_seek(cursor, INT64_MIN, PTD_SEEK_CURRENT), 0);
        CHECK_EQUAL(ptd_cursor_seek(cursor, INT64_MAX, PTD_SEEK_START), 0);
        CHECK_EQUAL(ptd_cursor_has_id(cursor, ptd_cursor_id(cursor) + 1), 1);
        CHECK_EQUAL(ptd_cursor_has_id(cursor, ptd_cursor_id(cursor) + 2), 0);
        CHECK_EQUAL(ptd_cursor_go_to_id(cursor, 0), 0);
        CHECK_EQUAL(ptd_cursor_go_to_id(cursor, UINT64_MAX), 0);
        CHECK_EQUAL(ptd_cursor_address(cursor), 0x100b);
        CHECK(ptd_cursor_id(cursor) < UINT64_C(1) << 53);

        ptd_cursor_free(cursor);
        made_close(trace);
}

static size_t count_items(const char *text, ptd_scan_options options) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_thread_bundle(text);
        ptd_trace *trace = made_open(bundle, (ptd_trace_options){});
        made_items some = made_scan(ptd_trace_thread(trace, 0), options);

        free(some.items);
        made_close(trace);
        return some.count;
}

TEST(scans_a_window_of_time) {
        CHECK_EQUAL(count_items(packets, (ptd_scan_options){ .level = PTD_SCAN_ALL }), 15);
        CHECK_EQUAL(
                count_items(packets,
                            (ptd_scan_options){ .level = PTD_SCAN_ALL, .since_ns = 1100, .until_ns = 1149 }),
                2);
}

TEST(a_cpu_that_libipt_does_not_know_is_ordinary) {
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_thread_bundle("sync:1000 pge:100b pgd");
        ptd_trace *trace;

        bundle->cpu_info.model = 0xfe;
        trace = made_open(bundle, (ptd_trace_options){});
        CHECK(!ptd_trace_warning(trace, 0));
        made_close(trace);
        CHECK_STRING(made_timeline(bundle, 10), "100b off");
}

static int add_instructions(const ptd_item *items, size_t count, void *sum) {
        for (size_t i = 0; i < count; i++)
                *(uint64_t *) sum += items[i].instructions;
        return 0;
}

TEST(counts_more_than_2_to_the_32_instructions_between_calls) {
        enum {
                SEGMENTS = 400,
                PACKETS = 1000,
                BITS = 47,
                LOOP = 250
        };
        PTD_AUTO(ptd_bundle_freep) ptd_bundle *bundle = made_bundle();
        ptd_process *process = made_process(bundle, 10);
        made_stream stream = made_stream_new();
        uint8_t code[LOOP + 5], *bytes;
        ptd_trace *trace;
        uint64_t sum = 0;

        /* Nops, and a branch back to the first. */
        memset(code, 0x90, LOOP - 1);
        memcpy(code + LOOP - 1, (uint8_t[]){ 0x0f, 0x84, 256 - sizeof(code), 0xff, 0xff, 0xff }, 6);
        made_mapping(bundle, process, 0x1000, code, sizeof(code));

        made_packets(&stream, "psb mode:64 fup:1000 psbend");
        for (unsigned i = 0; i < PACKETS; i++)
                made_packet(&stream,
                            (struct pt_packet){ .type = ppt_tnt_64,
                                                .payload.tnt = { BITS, (UINT64_C(1) << BITS) - 1 } });
        PTD_AUTO(ptd_blob_clear) ptd_blob segment = made_stream_finish(&stream);
        bytes = malloc(SEGMENTS * segment.size);
        REQUIRE(bytes);
        for (size_t i = 0; i < SEGMENTS; i++)
                memcpy(bytes + i * segment.size, segment.data, segment.size);
        process->tasks[0].stream.packets =
                (ptd_blob){ .storage = PTD_BLOB_HEAP, .data = bytes, .size = SEGMENTS * segment.size };

        trace = made_open(bundle, (ptd_trace_options){});
        CHECK_EQUAL(ptd_thread_scan(ptd_trace_thread(trace, 0), &(ptd_scan_options){}, add_instructions,
                                    &sum, NULL),
                    0);
        CHECK_EQUAL(sum, (uint64_t) SEGMENTS * PACKETS * BITS * LOOP);
        made_close(trace);
}
