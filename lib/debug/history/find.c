#include "lib/debug/history/find.h"

#include <inttypes.h>

#include "lib/analysis/stack/matcher.h"
#include "lib/analysis/stack/walk.h"
#include "lib/debug/history/call-tree.h"
#include "lib/debug/history/items.h"
#include "lib/decode/timeline/search.h"
#include "lib/symbols/call-site.h"
#include "lib/symbols/module.h"

/* An instruction of the line, and the file that must have been mapped there. */
typedef struct line_start {
        uint64_t address;
        const ptd_file *file;
} line_start;

typedef struct finder {
        ptd_analysis *analysis;
        const ptd_find_query *query;
        ptd_matcher matcher;
        ptd_occurrence *found;
        size_t n_found;

        ptd_thread *thread;
        size_t first_of_thread;
        ptd_cursor *cursor;

        const ptd_process *process; /* that these are for */
        line_start *starts;
        uint64_t *addresses;
        size_t n_starts;
        bool line_exists;
} finder;

static void finder_clear(finder *f) {
        ptd_matcher_clear(&f->matcher);
        ptd_cursor_freep(&f->cursor);
        free(f->found);
        free(f->starts);
        free(f->addresses);
}

static int add_occurrence(finder *f, ptd_occurrence occurrence) {
        if (!PTD_APPEND(f->found, f->n_found))
                return -ENOMEM;
        f->found[f->n_found - 1] = occurrence;
        return 0;
}

static void keep_last(finder *f, size_t first) {
        size_t count = f->n_found - first, last = f->query->last;

        if (last == 0 || count <= last)
                return;
        memmove(f->found + first, f->found + f->n_found - last, last * sizeof(*f->found));
        f->n_found = first + last;
}

static int take_call(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        const ptd_call *call = step->call;
        const ptd_frame *top = stack->frames + stack->n_frames - 1;
        finder *f = userdata;
        ptd_occurrence occurrence = { .thread = f->thread };

        if (step->kind != PTD_STEP_ENTER || call->start == PTD_START_EARLIER ||
            call->start == PTD_START_RESUMED || !ptd_matcher_accepts(&f->matcher, call))
                return 0;

        occurrence.id = call->first_id;
        occurrence.time_ns = call->start_ns;
        occurrence.function = call->function;
        if (call->start == PTD_START_TAIL_CALL)
                occurrence.caller = top->origin;
        else if (call->start != PTD_START_SIGNAL && stack->n_frames > 1) {
                occurrence.caller = top[-1].call.function;
                occurrence.call_site = call->call_site;
        }
        if (f->query->last != 0 && (f->n_found - f->first_of_thread) / 2 > f->query->last)
                keep_last(f, f->first_of_thread);
        return add_occurrence(f, occurrence);
}

/* A call's id is that of the instruction that led to the function, unless the thread came from the kernel.
 */
static int move_into_function(finder *f, ptd_occurrence *occurrence) {
        const ptd_process *process = ptd_thread_process(f->thread);
        int r = ptd_cursor_go_to_id(f->cursor, occurrence->id);
        ptd_location location;
        ptd_item item;

        if (r <= 0)
                return r;
        item = *ptd_cursor_item(f->cursor);
        ptd_symbols_locate(f->analysis->symbols, process, item.address, item.time_ns, &location);
        occurrence->address = item.address;
        if (!occurrence->caller && location.entry && location.function == occurrence->function)
                return 0;

        occurrence->address = item.target;
        if (occurrence->call_site == 0 && location.function == occurrence->caller)
                occurrence->call_site = item.address;
        while ((r = ptd_cursor_next(f->cursor, PTD_FORWARD)) > 0 &&
               ptd_cursor_kind(f->cursor) != PTD_ITEM_INSTRUCTION)
                ;
        if (r > 0 && ptd_cursor_address(f->cursor) == item.target)
                occurrence->id = ptd_cursor_id(f->cursor);
        return PTD_MIN(r, 0);
}

static int find_calls(finder *f, ptd_error *err) {
        ptd_walk_options options = { .window = f->query->window, .fn = take_call, .userdata = f };
        int r = ptd_walk(f->analysis, f->thread, &options, err);

        keep_last(f, f->first_of_thread);
        for (size_t i = f->first_of_thread; r == 0 && i < f->n_found; i++)
                if (f->found[i].id != 0 && (r = move_into_function(f, &f->found[i])) < 0)
                        return ptd_cursor_failure(err, r);
        return r;
}

static int add_start(finder *f, uint64_t address, const ptd_file *file) {
        if (!PTD_APPEND(f->starts, f->n_starts))
                return -ENOMEM;
        f->starts[f->n_starts - 1] = (line_start){ address, file };
        return 0;
}

static int add_line_starts(finder *f, const ptd_mapping *mapping) {
        PTD_AUTO(ptd_freep) uint64_t *addresses = NULL;
        ptd_location location;
        size_t count = 0;
        int r = 0;

        ptd_symbols_locate(f->analysis->symbols, f->process, mapping->start, mapping->from_ns ?: 1,
                           &location);
        if (location.module)
                r = ptd_module_find_line(location.module, f->query->file, f->query->line, &addresses,
                                         &count);
        for (size_t i = 0; r == 0 && i < count; i++)
                if (addresses[i] - location.link_address < mapping->end - mapping->start)
                        r = add_start(f, mapping->start + (addresses[i] - location.link_address),
                                      location.file);
        return r;
}

static int compare_starts(const void *a, const void *b) {
        return PTD_COMPARE(((const line_start *) a)->address, ((const line_start *) b)->address);
}

static int turn_to_process(finder *f, const ptd_process *process) {
        int r = 0;

        if (f->process == process)
                return 0;
        f->process = process;
        f->n_starts = 0;
        if (!f->query->file)
                r = add_start(f, f->query->address, NULL);
        for (size_t i = 0; r == 0 && f->query->file && i < process->n_mappings; i++)
                r = add_line_starts(f, &process->mappings[i]);

        PTD_SORT(f->starts, f->n_starts, compare_starts);
        free(f->addresses);
        f->addresses = calloc(f->n_starts + 1, sizeof(*f->addresses));
        if (r < 0 || !f->addresses)
                return -ENOMEM;
        for (size_t i = 0; i < f->n_starts; i++)
                f->addresses[i] = f->starts[i].address;
        f->line_exists |= f->n_starts > 0;
        return 0;
}

static bool is_right_file(const finder *f, const ptd_item *item) {
        ptd_location location;

        ptd_symbols_locate(f->analysis->symbols, f->process, item->address, item->time_ns, &location);
        PTD_FOREACH(start, f->starts, f->n_starts)
                if (start->address == item->address && (!start->file || start->file == location.file))
                        return true;
        return false;
}

/* Hits come newest first. */
static int take_hit(uint64_t id, void *userdata) {
        finder *f = userdata;
        ptd_window window = f->query->window;
        int r = ptd_cursor_go_to_id(f->cursor, id);
        const ptd_item *item = ptd_cursor_item(f->cursor);

        if (r <= 0)
                return r;
        if (item->time_ns < window.since_ns)
                return 1;
        if ((window.until_ns != 0 && item->time_ns > window.until_ns) || !is_right_file(f, item))
                return 0;
        return add_occurrence(f, (ptd_occurrence){ f->thread, id, item->time_ns, .address = item->address })
                       ?: f->n_found - f->first_of_thread == f->query->last;
}

static int add_callers(finder *f, ptd_error *err) {
        PTD_AUTO(ptd_call_tree_clear) ptd_call_tree tree = { 0 };
        PTD_AUTO(ptd_tree_stack_clear) ptd_tree_stack stack = { 0 };
        int r = f->n_found > f->first_of_thread ? ptd_call_tree_build(&tree, f->analysis, f->thread, 0, err)
                                                : 0;

        for (ptd_occurrence *o = f->found + f->first_of_thread; r == 0 && o < f->found + f->n_found; o++) {
                ptd_call_site site;

                r = ptd_call_tree_stack(&tree, o->id, &stack);
                if (r < 0)
                        return ptd_cursor_failure(err, r);
                if (stack.n_frames > 1 && !stack.frames[1].interrupted &&
                    ptd_call_site_find(f->analysis->symbols, f->process, stack.frames[1].address, o->time_ns,
                                       &site))
                        o->call_site = site.address;
        }
        return r;
}

static int find_addresses(finder *f, ptd_error *err) {
        PTD_AUTO(ptd_search_freep) ptd_search *search = NULL;
        ptd_search_range range = { PTD_BACKWARD, 0, PTD_NO_ITEM, f->query->window.since_ns, false };
        int r = turn_to_process(f, ptd_thread_process(f->thread));

        if (r == 0 && f->n_starts == 0)
                return 0;
        if (r == 0)
                search = ptd_search_new(f->analysis->trace, f->addresses, f->n_starts);
        if (!search)
                return ptd_error_oom(err);
        r = ptd_search_thread(search, f->thread, &range, take_hit, f);
        return r < 0 ? ptd_cursor_failure(err, r) : add_callers(f, err);
}

static int compare_occurrences(const void *a, const void *b) {
        const ptd_occurrence *x = a, *y = b;

        return PTD_COMPARE(x->time_ns, y->time_ns) ?: PTD_COMPARE(x->thread, y->thread) ?: PTD_COMPARE(x->id, y->id);
}

int ptd_find(ptd_analysis *analysis, const ptd_find_query *query, ptd_occurrence **ret, size_t *ret_count,
             ptd_error *err) {
        PTD_AUTO(finder_clear) finder f = { analysis, query, .matcher.name = query->function };

        for (size_t i = 0; i < ptd_trace_thread_count(analysis->trace); i++) {
                int r;

                f.thread = ptd_trace_thread(analysis->trace, i);
                f.first_of_thread = f.n_found;
                if (query->thread && f.thread != query->thread)
                        continue;
                ptd_cursor_free(PTD_STEAL(f.cursor));
                r = ptd_cursor_new(f.thread, &f.cursor, err)
                            ?: query->function ? find_calls(&f, err)
                                               : find_addresses(&f, err);
                if (r < 0)
                        return r;
        }
        if (query->file && !f.line_exists)
                return ptd_error_set(err, -ENOENT,
                                     "No binary has code for %s:%" PRIu64
                                     "; try a line nearby, or see which debug info \"ptctl verify\" misses",
                                     query->file, query->line);

        PTD_SORT(f.found, f.n_found, compare_occurrences);
        keep_last(&f, 0);
        *ret_count = f.n_found;
        *ret = PTD_STEAL(f.found);
        return 0;
}
