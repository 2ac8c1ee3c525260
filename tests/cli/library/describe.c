/* Prints what the installed libptd says of a bundle's first thread, for install.bats to judge.
 *
 *     describe items|addresses|mappings|lines|misuse BUNDLE */
#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <ptd/ptd.h>
#include <stdio.h>
#include <string.h>

static ptd_thread *thread;
static ptd_symbolizer *symbolizer;

/* Each item must be the one that a cursor of another trace is on. */
static int print_items(const ptd_item_info *items, size_t count, void *cursor) {
        for (const ptd_item_info *item = items; item < items + count; item++) {
                uint64_t time_ns = 0;

                ptd_cursor_time(cursor, &time_ns);
                assert(item->id == ptd_cursor_id(cursor) && item->kind == ptd_cursor_kind(cursor));
                assert(item->address == ptd_cursor_address(cursor) && item->time_ns == time_ns);
                assert(item->flow == ptd_cursor_flow(cursor) && item->event == ptd_cursor_event(cursor));
                if (item->kind == PTD_ITEM_INSTRUCTION)
                        printf("0x%" PRIx64 "\n", item->address);
                ptd_cursor_next(cursor, PTD_FORWARD);
        }
        return 0;
}

static void read_items(const char *path) {
        ptd_cursor *cursor;
        ptd_trace *other;
        int r;

        r = ptd_trace_open(path, NULL, &other, NULL)
                    ?: ptd_cursor_new(ptd_trace_thread(other, 0), &cursor, NULL);
        assert(r == 0);
        ptd_cursor_seek(cursor, 0, PTD_SEEK_START);
        r = ptd_thread_read(thread, NULL, print_items, cursor, NULL);
        assert(r == 0);
        ptd_cursor_free(cursor);
        ptd_trace_free(other);
}

static int print_addresses(const uint64_t *addresses, size_t count, void *userdata) {
        (void) userdata;
        for (size_t i = 0; i < count; i++)
                printf("0x%" PRIx64 "\n", addresses[i]);
        return 0;
}

static void print_mappings(void) {
        ptd_mapping_info mapping = { .size = sizeof(mapping) }, found = mapping;

        for (size_t i = 0; ptd_thread_mapping(thread, i, &mapping) > 0; i++) {
                int r = ptd_thread_find_mapping(thread, mapping.end - 1, mapping.from_ns, &found);

                assert(r == 1 && found.start == mapping.start);
                printf("%s %s %zu\n", mapping.path, mapping.build_id, mapping.file_size);
        }
}

/* A line for each instruction: the link address, the function, and the lines from the innermost out. */
static int print_lines(const ptd_item_info *items, size_t count, void *userdata) {
        (void) userdata;
        for (const ptd_item_info *item = items; item < items + count; item++) {
                ptd_function_info function = { .size = sizeof(function) };
                ptd_line_info line = { .size = sizeof(line) };

                if (item->kind != PTD_ITEM_INSTRUCTION ||
                    ptd_symbolizer_function(symbolizer, thread, item->address, item->time_ns, &function) <=
                            0)
                        continue;
                printf("%s %" PRIx64 " %s", function.module, function.link_address, function.name);
                for (size_t depth = 0;
                     ptd_symbolizer_line(symbolizer, thread, item->address, item->time_ns, depth, &line) > 0;
                     depth++)
                        printf(" %s:%u", line.path, line.line);
                putchar('\n');
        }
        return 0;
}

static int stop(const ptd_item_info *items, size_t count, void *userdata) {
        (void) items, (void) count, (void) userdata;
        return 7;
}

static void misuse(void) {
        struct {
                ptd_read_options known;
                uint64_t later;
        } newer = { { .size = sizeof(newer) }, 1 };
        ptd_mapping_info unsized = { 0 }, older = { .size = offsetof(ptd_mapping_info, path) };
        ptd_function_info function = { .size = sizeof(function) };

        printf("stopped %d\n", ptd_thread_read(thread, NULL, stop, NULL, NULL));
        printf("newer options %d\n", ptd_thread_read(thread, &newer.known, stop, NULL, NULL) == -E2BIG);
        printf("no size %d\n", ptd_thread_mapping(thread, 0, &unsized) == -EINVAL);
        printf("older struct %d\n", ptd_thread_mapping(thread, 0, &older) == 1 && older.end && !older.path);
        printf("unmapped %d\n", ptd_symbolizer_function(symbolizer, thread, 1, 0, &function));
}

int main(int argc, char **argv) {
        ptd_trace *trace;
        int r = 0;

        if (argc != 3 || ptd_trace_open(argv[2], NULL, &trace, NULL) < 0 ||
            ptd_symbolizer_new(trace, &symbolizer, NULL) < 0)
                return 1;
        thread = ptd_trace_thread(trace, 0);

        if (strcmp(argv[1], "items") == 0)
                read_items(argv[2]);
        else if (strcmp(argv[1], "addresses") == 0)
                r = ptd_thread_read_addresses(thread, print_addresses, NULL, NULL, NULL);
        else if (strcmp(argv[1], "mappings") == 0)
                print_mappings();
        else if (strcmp(argv[1], "lines") == 0)
                r = ptd_thread_read(thread, NULL, print_lines, NULL, NULL);
        else
                misuse();
        ptd_symbolizer_free(symbolizer);
        ptd_trace_free(trace);
        return r != 0;
}
