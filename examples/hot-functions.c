/* Prints the functions that ran the most instructions in a bundle, each with its place in the source.
 *
 *     cc hot-functions.c $(pkg-config --cflags --libs ptd) -o hot-functions
 *     ./hot-functions /var/lib/ptd/run1 */
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <ptd/ptd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SHOWN 10

typedef struct function_total {
        ptd_function_info function;
        ptd_line_info first_line;
        uint64_t instructions;
} function_total;

typedef struct totals {
        ptd_symbolizer *symbolizer;
        ptd_thread *thread;
        function_total *by_id;
        size_t count;
        uint64_t unplaced; /* instructions that ran straight on to the next one that is read */
} totals;

static int make_room(totals *all, uint64_t id) {
        function_total *grown;

        if (id < all->count)
                return 0;
        grown = realloc(all->by_id, 2 * (id + 1) * sizeof(*grown));
        if (!grown)
                return -ENOMEM;
        memset(grown + all->count, 0, (2 * (id + 1) - all->count) * sizeof(*grown));
        all->by_id = grown;
        all->count = 2 * (id + 1);
        return 0;
}

static int add_items(const ptd_item_info *items, size_t count, void *userdata) {
        totals *all = userdata;

        for (const ptd_item_info *item = items; item < items + count; item++) {
                ptd_function_info function = { .size = sizeof(function) };
                function_total *total;

                all->unplaced += item->instructions;
                if (item->kind != PTD_ITEM_INSTRUCTION ||
                    ptd_symbolizer_function(all->symbolizer, all->thread, item->address, item->time_ns,
                                            &function) <= 0)
                        continue;
                if (make_room(all, function.id) < 0)
                        return -ENOMEM;
                total = all->by_id + function.id;
                if (total->instructions == 0) {
                        total->function = function;
                        total->first_line.size = sizeof(total->first_line);
                        ptd_symbolizer_line(all->symbolizer, all->thread, function.start, item->time_ns, 0,
                                            &total->first_line);
                }
                total->instructions += all->unplaced;
                all->unplaced = 0;
        }
        return 0;
}

static int compare_totals(const void *left, const void *right) {
        const function_total *a = left, *b = right;

        return (a->instructions < b->instructions) - (a->instructions > b->instructions);
}

/* The traced program chose the name, which could otherwise drive the terminal. */
static void print_name(const char *name) {
        for (; *name; name++)
                putchar(isprint((unsigned char) *name) ? *name : '?');
}

static void print_totals(totals *all) {
        if (all->count > 0)
                qsort(all->by_id, all->count, sizeof(*all->by_id), compare_totals);
        for (size_t i = 0; i < all->count && i < SHOWN && all->by_id[i].instructions > 0; i++) {
                const function_total *total = all->by_id + i;

                printf("%12" PRIu64 " ", total->instructions);
                print_name(total->function.name);
                if (total->first_line.path) {
                        putchar(' ');
                        print_name(total->first_line.path);
                        printf(":%u", total->first_line.line);
                }
                putchar('\n');
        }
}

int main(int argc, char **argv) {
        const ptd_read_options options = { .size = sizeof(options), .level = PTD_READ_BRANCHES };
        ptd_error error = { .message = "Out of memory" };
        ptd_trace *trace = NULL;
        totals all = { 0 };
        int r;

        if (argc != 2) {
                fprintf(stderr, "Usage: %s BUNDLE\n", argv[0]);
                return 2;
        }
        r = ptd_trace_open(argv[1], NULL, &trace, &error);
        if (r >= 0)
                r = ptd_symbolizer_new(trace, &all.symbolizer, &error);
        for (size_t i = 0; r >= 0 && i < ptd_trace_thread_count(trace); i++) {
                all.thread = ptd_trace_thread(trace, i);
                r = ptd_thread_read(all.thread, &options, add_items, &all, &error);
        }

        if (r >= 0)
                print_totals(&all);
        else
                fprintf(stderr, "%s\n", error.message);
        free(all.by_id);
        ptd_symbolizer_free(all.symbolizer);
        ptd_trace_free(trace);
        return r < 0;
}
