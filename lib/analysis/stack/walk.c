#include "lib/analysis/stack/walk.h"

#include <stddef.h>

const ptd_follower *ptd_walk_follower(const ptd_stack *stack) {
        return (const ptd_follower *) ((const char *) stack - offsetof(ptd_follower, stack));
}

static int follow_thread(ptd_follower *follower, ptd_thread *thread, uint64_t from_ns, ptd_error *err) {
        /* The scan gets no window: the stack at its start depends on all that came before. */
        ptd_scan_options scan = {
                .level = PTD_SCAN_CALLS,
                .since_ns = from_ns,
                .leaves_function = ptd_symbols_leaves_function,
                .function_userdata = follower->places->symbols,
        };

        return ptd_thread_scan(thread, &scan, ptd_follower_feed, follower, err);
}

static int follow_items(ptd_follower *follower, ptd_thread *thread, const ptd_walk_options *options,
                        ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new(thread, &cursor, err);

        if (r < 0)
                return r;
        for (r = ptd_cursor_go_to_id(cursor, options->first_id);
             r > 0 && ptd_cursor_id(cursor) <= options->last_id; r = ptd_cursor_next(cursor, PTD_FORWARD))
                if (ptd_follower_feed(ptd_cursor_item(cursor), 1, follower) != 0)
                        break;
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}

int ptd_walk(ptd_analysis *analysis, ptd_thread *thread, const ptd_walk_options *options, ptd_error *err) {
        PTD_AUTO(ptd_follower_clear)
        ptd_follower follower = {
                .places = &analysis->places,
                .keep_stubs = options->keep_stubs,
        };
        ptd_stack *stack = &follower.stack;
        int r = 0;

        if (ptd_stack_init(stack, analysis, thread, options->window, options->fn, options->userdata) < 0 ||
            ptd_places_begin(&analysis->places, ptd_thread_process(thread)) < 0)
                return ptd_error_oom(err);

        if (stack->sampled)
                ptd_walk_samples(analysis, thread, stack);
        else if (options->last_id != 0)
                r = follow_items(&follower, thread, options, err);
        else
                r = follow_thread(&follower, thread, options->from_ns, err);
        if (r < 0 && stack->result == 0)
                return r;
        ptd_stack_end_stretch(stack, PTD_END_OPEN);

        if (stack->result == -ENOMEM)
                return ptd_error_oom(err);
        return stack->result == PTD_STACK_DONE ? 0 : stack->result;
}
