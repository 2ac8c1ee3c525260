/* Rings in ordinary memory, written as the kernel writes them. */
#include "daemon/capture/perf/ring.h"
#include "daemon/capture/snapshot/switches.h"
#include "daemon/capture/source/pt-ring.h"
#include "tests/unit/unit.h"

#define SIZE 8192

typedef struct made_ring {
        struct perf_event_mmap_page header;
        _Alignas(8) uint8_t data[SIZE];
} made_ring;

static made_ring made;
static _Alignas(8) uint8_t copied[SIZE];

static ptd_ring reset(void) {
        memset(&made, 0, sizeof(made));
        return (ptd_ring){ .header = &made.header, .data = made.data, .size = SIZE };
}

static void store(uint64_t position, const void *bytes, size_t size) {
        for (size_t i = 0; i < size; i++)
                made.data[(position + i) % SIZE] = ((const uint8_t *) bytes)[i];
}

enum {
        IN,
        OUT,
        WITNESS
};

static void write_backward(int what, int32_t tid, uint64_t time_ns) {
        struct {
                struct perf_event_header header;
                ptd_perf_sample_id id;
        } record = {
                { what == WITNESS ? PERF_RECORD_SAMPLE : PERF_RECORD_SWITCH,
                  what == OUT ? PERF_RECORD_MISC_SWITCH_OUT : 0, sizeof(record) },
                { 1, tid, time_ns },
        };

        made.header.data_head -= sizeof(record);
        store(made.header.data_head, &record, sizeof(record));
}

static ptd_switch_list read_switches(const ptd_ring *ring, const ptd_pauses *pauses, uint64_t start_ns,
                                     uint64_t end_ns, ptd_cpu *cpu) {
        ptd_switch_list list;

        *cpu = (ptd_cpu){ .switches.data = copied };
        cpu->switches.size = ptd_ring_copy(ring, 64, copied, &cpu->switches_wrapped);
        REQUIRE(ptd_switches_from_ring(cpu, pauses, start_ns, end_ns, &list) == 0);
        return list;
}

/* Between 100 and 1000 ns, as "+TID@TIME" and "-TID@TIME", and then "=TID" for who is running. */
static const char *story(const ptd_ring *ring, const ptd_pauses *pauses) {
        static char text[256];
        ptd_cpu cpu;
        ptd_switch_list list = read_switches(ring, pauses, 100, 1000, &cpu);
        size_t length = 0;

        PTD_FOREACH(item, list.items, list.count)
                length += snprintf(text + length, sizeof(text) - length, "%c%d@%d ", item->out ? '-' : '+',
                                   item->tid, (int) item->time_ns);
        snprintf(text + length, sizeof(text) - length, "=%d", (int) cpu.running_tid);
        free(list.items);
        return text;
}

TEST(a_backward_ring_gives_its_newest_records_in_order) {
        for (uint64_t count = 1; count < 1200; count += 37) {
                ptd_ring ring = reset();
                ptd_switch_list list;
                ptd_cpu cpu;

                for (uint64_t time = 1; time <= count; time++)
                        write_backward(time % 2 ? IN : OUT, 7, time);
                list = read_switches(&ring, &(ptd_pauses){ 0 }, 1, count, &cpu);
                CHECK_EQUAL(list.count, PTD_MIN(count, (SIZE - 64) / 24));
                CHECK_EQUAL(cpu.switches_wrapped, list.count < count);
                for (size_t i = 0; i < list.count; i++)
                        CHECK_EQUAL(list.items[i].time_ns, count - list.count + 1 + i);
                free(list.items);
        }
}

TEST(a_thread_that_never_switches_is_named_by_the_witness) {
        ptd_ring ring = reset();

        CHECK_STRING(story(&ring, &(ptd_pauses){ 0 }), "=0");
        write_backward(WITNESS, 7, 150);
        CHECK_STRING(story(&ring, &(ptd_pauses){ 0 }), "+7@100 =7");
}

TEST(switches_outside_the_recording_are_left_out) {
        ptd_ring ring = reset();

        write_backward(IN, 5, 50);
        write_backward(OUT, 5, 200);
        write_backward(IN, 6, 300);
        write_backward(OUT, 6, 1001);
        CHECK_STRING(story(&ring, &(ptd_pauses){ 0 }), "+5@100 -5@200 +6@300 =6");
}

TEST(switches_that_a_pause_hid_are_filled_in) {
        ptd_pause_entry pause = {
                .from_ns = 300, .until_ns = 510, .no_switches_until_ns = 500, .cpu = PTD_ANY_CPU
        };
        ptd_pauses pauses = { &pause, 1 };
        ptd_ring ring = reset();

        write_backward(IN, 5, 200);
        CHECK_STRING(story(&ring, &pauses), "+5@200 -5@300 =0");
        write_backward(WITNESS, 5, 600);
        CHECK_STRING(story(&ring, &pauses), "+5@200 =5");

        ring = reset();
        write_backward(IN, 5, 200);
        write_backward(OUT, 6, 700);
        CHECK_STRING(story(&ring, &pauses), "+5@200 -5@300 +6@500 -6@700 =0");
        pause.cpu = 1;
        CHECK_STRING(story(&ring, &pauses), "+5@200 -6@700 =0");
}

TEST(too_many_pauses_merge_and_none_goes_unmarked) {
        ptd_pauses pauses = { 0 };

        for (uint64_t i = 1; i <= PTD_MAX_PAUSES + 5; i++)
                ptd_pauses_add(&pauses, (ptd_pause_entry){ .from_ns = 10 * i, .until_ns = 10 * i + 1 });
        CHECK_EQUAL(pauses.count, PTD_MAX_PAUSES);
        CHECK(pauses.entries[0].from_ns == 10 && pauses.entries[0].until_ns == 61);
        free(pauses.entries);
}

TEST(a_drained_record_may_straddle_the_end) {
        uint64_t record[3] = { 0, 11, 22 }, buffer[PTD_RECORD_MAX_BYTES / 8];
        ptd_ring ring = reset();

        memcpy(record, &(struct perf_event_header){ .type = PERF_RECORD_LOST, .size = sizeof(record) }, 8);
        made.header.data_tail = 3 * SIZE - 16;
        made.header.data_head = made.header.data_tail + sizeof(record);
        store(made.header.data_tail, record, sizeof(record));

        REQUIRE(ptd_ring_peek(&ring, 0, (void *) buffer));
        CHECK(memcmp(buffer, record, sizeof(record)) == 0);
        CHECK(!ptd_ring_peek(&ring, sizeof(record), (void *) buffer));
        ptd_ring_consume(&ring, sizeof(record));
        CHECK_EQUAL(ptd_ring_pending_bytes(&ring), 0);
}

static uint8_t packet_byte(size_t position) {
        return position < PTD_PSB_SIZE ? (uint8_t) PTD_PSB[position] : 1 + position % 251;
}

static void write_pt(size_t written) {
        reset();
        for (size_t i = 0; i < written; i++)
                made.data[i % SIZE] = packet_byte(i);
        made.header.aux_head = written % SIZE;
}

static ptd_stream take_pt(ptd_pt_ring *ring) {
        ptd_stream copy;

        ring->header = &made.header;
        ring->data = made.data;
        ring->size = SIZE;
        REQUIRE(ptd_pt_ring_copy(ring, &copy) == 0);
        return copy;
}

static ptd_stream copy_pt(ptd_pt_ring *ring, size_t written) {
        write_pt(written);
        return take_pt(ring);
}

TEST(a_pt_ring_is_unrolled_whatever_its_head) {
        static const size_t cases[] = {
                0, 1, 4096, SIZE - 1, SIZE, SIZE + 1, 2 * SIZE - 1, 5 * SIZE + 4500
        };

        PTD_FOREACH(written, cases, PTD_ELEMENTS(cases)) {
                PTD_AUTO(ptd_stream_clear) ptd_stream stream = copy_pt(&(ptd_pt_ring){ 0 }, *written);
                size_t size = PTD_MIN(*written, SIZE), wrong = 0;

                REQUIRE(ptd_blob_present(&stream.packets) && stream.packets.size == size);
                CHECK_EQUAL(stream.wrapped, *written >= SIZE);
                for (size_t i = 0; i < size; i++)
                        wrong += stream.packets.data[i] != packet_byte(*written - size + i);
                CHECK_EQUAL(wrong, 0);
        }
}

TEST(a_wrap_is_seen_where_only_padding_follows_the_head) {
        for (size_t laps = 0; laps < 2; laps++) {
                ptd_stream stream;

                write_pt(laps * SIZE + SIZE - 7);
                memset(made.data + SIZE - 7, 0, 7);
                stream = take_pt(&(ptd_pt_ring){ 0 });
                CHECK_EQUAL(stream.wrapped, laps > 0);
                ptd_stream_clear(&stream);
        }
}

TEST(kept_history_comes_first_until_the_new_ring_wraps) {
        ptd_break end = { 3, "reopened" };
        ptd_pt_ring ring = {
                .kept = { .packets = { .data = (const uint8_t *) "old", .size = 3 },
                          .breaks = &end,
                          .n_breaks = 1 },
                .kept_until_ns = 50,
        };
        ptd_stream stream = copy_pt(&ring, 2);

        REQUIRE(stream.packets.size == 5 && stream.n_breaks == 1);
        CHECK(memcmp(stream.packets.data, "old\2\x82", 5) == 0 && stream.breaks[0].offset == 3);
        ptd_stream_clear(&stream);

        /* The history is the lender's own. */
        REQUIRE(ptd_pt_ring_copy(&(ptd_pt_ring){ .borrowed = &ring }, &stream) == 0);
        CHECK(stream.packets.size == 2 && stream.n_breaks == 0);
        ptd_stream_clear(&stream);

        stream = copy_pt(&ring, SIZE + 2);
        CHECK(stream.packets.size == SIZE && stream.n_breaks == 0 && stream.wrapped);
        ptd_stream_clear(&stream);
}

TEST(history_is_measured_wherever_a_psb_has_its_time_stamp) {
        static const char header[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82" /* PSB */
                                     "\0\0\0\x99\x20\x99\1"         /* padding, MODE.TSX, MODE.Exec */
                                     "\x7d\x19\x10\x40\0\0\0"       /* FUP */
                                     "\2\x43\0\x76\x49\x1f\0\0\0\0" /* PIP, padding */
                                     "\x19\0\x10\0\0\0\0\0"         /* TSC 0x1000 */
                                     "\2\3\x20\0\2\x23";            /* CBR, PSBEND */
        ptd_pt_ring ring = { .header = &made.header, .data = made.data, .size = SIZE };
        ptd_recorder_status status = { 0 };

        reset();
        memset(made.data, 6, SIZE);
        store(100, header, sizeof(header) - 1);
        REQUIRE(ptd_pt_ring_report(&ring, 0, 0, &(ptd_clock){ .conversion.mult = 1 }, 0x5000, &status) == 0);
        REQUIRE(status.n_buffers == 1);
        CHECK_EQUAL(status.buffers[0].history_ns, 0x4000);
        free(status.buffers);
}
