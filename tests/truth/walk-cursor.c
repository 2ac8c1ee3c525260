/* Walks a thread with libptd's public cursor. It prints the instructions that a forward walk finds, and
 * fails unless every other way of moving finds the same items. */
#include <ptd/ptd.h>

#include "tests/truth/tool/tool.h"

#define MOVES 60

typedef struct item {
        uint64_t id, address, time_ns, tsc;
        uint32_t kind, flow, event, fault, cpu, has_cause;
} item;

static item *items;
static size_t n_items;

static item item_under(const ptd_cursor *cursor) {
        item i = { .id = ptd_cursor_id(cursor),
                   .address = ptd_cursor_address(cursor),
                   .kind = ptd_cursor_kind(cursor),
                   .flow = ptd_cursor_flow(cursor),
                   .event = ptd_cursor_event(cursor),
                   .fault = ptd_cursor_fault(cursor),
                   .has_cause = ptd_cursor_cause(cursor) != NULL };

        ptd_cursor_time(cursor, &i.time_ns);
        ptd_cursor_hardware_clock(cursor, &i.tsc);
        ptd_cursor_cpu(cursor, &i.cpu);
        return i;
}

/* An index outside the timeline means that the move must find nothing. */
static void expect(const ptd_cursor *cursor, int result, int64_t index, const char *move) {
        bool inside = index >= 0 && index < (int64_t) n_items;

        if (result != inside)
                errx(EXIT_FAILURE, "%s to item %" PRId64 " of %zu returns %d", move, index, n_items, result);
        if (!inside)
                return;

        item found = item_under(cursor);
        if (memcmp(&found, &items[index], sizeof(found)) != 0)
                errx(EXIT_FAILURE,
                     "%s to item %" PRId64 " with id %" PRIu64 " finds another, with id %" PRIu64, move,
                     index, items[index].id, found.id);
}

static void walk_forward(ptd_cursor *cursor) {
        for (int r = ptd_cursor_seek(cursor, 0, PTD_SEEK_START); r > 0;
             r = ptd_cursor_next(cursor, PTD_FORWARD)) {
                item *i = APPEND(items, n_items);

                *i = item_under(cursor);
                if (i > items && (i->id <= i[-1].id || i->time_ns < i[-1].time_ns))
                        errx(EXIT_FAILURE, "id or time falls at id %" PRIu64, i->id);
                if (i->kind == PTD_ITEM_INSTRUCTION)
                        printf("0x%016" PRIx64 " %s %u\n", i->address, ptd_flow_name(i->flow), i->cpu);
        }
}

static void walk_backward(ptd_cursor *cursor) {
        int64_t last = (int64_t) n_items - 1;

        expect(cursor, ptd_cursor_seek(cursor, 0, PTD_SEEK_END), last, "seeking the end");
        for (int64_t index = last - 1; index >= -1; index--)
                expect(cursor, ptd_cursor_next(cursor, PTD_BACKWARD), index, "a step back");
}

static void jump_about(ptd_cursor *cursor) {
        int64_t count = (int64_t) n_items;

        for (int64_t move = 0; move < MOVES; move++) {
                int64_t a = move * 7919 % count, b = move * 104729 % count;
                bool next_id_is_used = a + 1 < count && items[a + 1].id == items[a].id + 1;

                expect(cursor, ptd_cursor_go_to_id(cursor, items[b].id), b, "going to an id");
                expect(cursor, ptd_cursor_seek(cursor, a - b, PTD_SEEK_CURRENT), a, "a relative seek");
                expect(cursor, ptd_cursor_has_id(cursor, items[b].id), a, "testing an id");
                if (ptd_cursor_has_id(cursor, items[a].id + 1) != next_id_is_used)
                        errx(EXIT_FAILURE, "wrong about id %" PRIu64, items[a].id + 1);
                expect(cursor, ptd_cursor_seek(cursor, b, PTD_SEEK_START), b, "a seek from the start");
                expect(cursor, ptd_cursor_next(cursor, PTD_FORWARD), b + 1, "a step");
                expect(cursor, ptd_cursor_seek(cursor, -a, PTD_SEEK_END), count - 1 - a,
                       "a seek from the end");
        }
        expect(cursor, ptd_cursor_seek(cursor, count, PTD_SEEK_START), count, "a seek past the end");
        expect(cursor, ptd_cursor_seek(cursor, -count, PTD_SEEK_END), -1, "a seek before the start");
        expect(cursor, ptd_cursor_go_to_id(cursor, UINT64_MAX), -1, "going to no id");
}

/* Each walk has a trace of its own, so that none profits from what another has decoded. */
static void walk(char **argv, void (*how)(ptd_cursor *cursor)) {
        ptd_trace_options options = { .size = sizeof(options),
                                      .engine = ptd_streq(argv[4], "fast") ? PTD_ENGINE_FAST
                                                                           : PTD_ENGINE_LIBIPT,
                                      .jobs = strtoul(argv[6], NULL, 10) };
        ptd_trace *trace;
        ptd_cursor *cursor;
        ptd_error error;

        if (ptd_trace_open(argv[1], &options, &trace, &error) < 0 ||
            ptd_cursor_new(MUST(ptd_trace_find_thread(trace, strtol(argv[2], NULL, 10))), &cursor, &error) <
                    0)
                errx(EXIT_FAILURE, "%s", error.message);
        how(cursor);
        ptd_cursor_free(cursor);
        ptd_trace_free(trace);
}

int main(int argc, char **argv) {
        if (argc != 7)
                errx(2, "usage: walk-cursor BUNDLE TID --engine ENGINE --jobs N");
        walk(argv, walk_forward);
        if (n_items == 0)
                errx(EXIT_FAILURE, "the thread has no items");
        walk(argv, walk_backward);
        walk(argv, jump_about);
        return 0;
}
