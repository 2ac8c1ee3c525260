/* Prints the last instructions of each thread in a bundle, newest first.
 *
 *     cc last-instructions.c $(pkg-config --cflags --libs ptd) -o last-instructions
 *     ./last-instructions /var/lib/ptd/run1 */
#include <inttypes.h>
#include <ptd/ptd.h>
#include <stdio.h>
#include <string.h>

#define INSTRUCTIONS 10

static void print_item(const ptd_cursor *cursor) {
        const char *cause = ptd_cursor_cause(cursor);
        uint64_t time_ns;

        if (ptd_cursor_kind(cursor) == PTD_ITEM_INSTRUCTION) {
                printf("  0x%016" PRIx64 " %s", ptd_cursor_address(cursor),
                       ptd_flow_name(ptd_cursor_flow(cursor)));
                if (ptd_cursor_time(cursor, &time_ns))
                        printf(" at %" PRIu64 " ns", time_ns);
                putchar('\n');
        } else if (ptd_cursor_kind(cursor) == PTD_ITEM_ERROR)
                printf("  (%s)\n", ptd_fault_name(ptd_cursor_fault(cursor)));
        else if (cause) /* the other events are routine */
                printf("  (%s)\n", ptd_event_name(ptd_cursor_event(cursor)));
}

static int print_thread(ptd_thread *thread) {
        ptd_cursor *cursor;
        int r, left = INSTRUCTIONS;

        r = ptd_cursor_new(thread, &cursor, NULL);
        if (r < 0)
                return r;

        printf("thread %" PRId64 "\n", ptd_thread_tid(thread));
        for (r = ptd_cursor_seek(cursor, 0, PTD_SEEK_END); r > 0 && left > 0;
             r = ptd_cursor_next(cursor, PTD_BACKWARD)) {
                print_item(cursor);
                left -= ptd_cursor_kind(cursor) == PTD_ITEM_INSTRUCTION;
        }
        ptd_cursor_free(cursor);
        return r;
}

int main(int argc, char **argv) {
        ptd_trace *trace;
        ptd_error error;
        int r = 0;

        if (argc != 2) {
                fprintf(stderr, "Usage: %s BUNDLE\n", argv[0]);
                return 2;
        }
        if (ptd_trace_open(argv[1], NULL, &trace, &error) < 0) {
                fprintf(stderr, "%s\n", error.message);
                return 1;
        }

        for (size_t i = 0; r >= 0 && i < ptd_trace_thread_count(trace); i++)
                r = print_thread(ptd_trace_thread(trace, i));
        if (r < 0)
                fprintf(stderr, "Cannot decode: %s\n", strerror(-r));
        ptd_trace_free(trace);
        return r < 0;
}
