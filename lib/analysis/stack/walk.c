#include "lib/analysis/stack/walk.h"

#include <stddef.h>

#include "lib/analysis/stack/older-callers.h"
#include "lib/analysis/stack/sampled.h"
#include "lib/analysis/stack/shortcut.h"
#include "lib/base/bisect.h"

/* Both work on the same stack. A thread has items for only one of them. */
typedef struct followers {
        ptd_follower instructions;
        ptd_sample_follower samples;
        ptd_shortcut shortcut;
        uint64_t from_ns, first_id, last_id;
        bool cut_short;
        ptd_older_callers callers;
} followers;

static void followers_clear(followers *f) {
        ptd_follower_clear(&f->instructions);
        ptd_shortcut_clear(&f->shortcut);
        ptd_older_callers_clear(&f->callers);
}

static int feed_instructions(followers *f, const ptd_item *items, size_t count) {
        size_t before = PTD_BISECT(i, 0, count, items[i].id <= f->callers.stop_id);

        if (before > 0 && ptd_follower_feed(items, before, &f->instructions) == 0 &&
            items[before - 1].id == f->callers.stop_id)
                ptd_older_callers_give(&f->callers, &f->instructions.stack);
        return ptd_follower_feed(items + before, count - before, &f->instructions);
}

static int feed(const ptd_item *items, size_t count, void *userdata) {
        followers *f = userdata;
        size_t first = PTD_BISECT(i, 0, count, items[i].id < f->first_id);
        size_t end = PTD_BISECT(i, first, count, items[i].id <= f->last_id);
        int r = count > 0 && items->kind == PTD_ITEM_SAMPLE
                        ? ptd_sample_follower_feed(&f->samples, items + first, end - first)
                        : feed_instructions(f, items + first, end - first);

        f->cut_short = end < count;
        return r ?: f->cut_short;
}

static bool has_id(const ptd_run_bounds *run, uint64_t id) {
        return run->first_id <= id && id <= run->last_id;
}

/* Whether something happens to the stack, other than by a call or a return, among these instructions. */
static bool needs_items(const ptd_run_bounds *run, void *userdata) {
        const followers *f = userdata;

        return has_id(run, f->last_id) || has_id(run, f->callers.stop_id) ||
               run->until_ns - run->from_ns > PTD_SHORTCUT_LIMIT_NS ||
               f->instructions.stack.n_frames > PTD_STACK_MAX_FRAMES / 2 ||
               (run->from_ns < f->from_ns && f->from_ns <= run->until_ns) ||
               ptd_stack_has_event(&f->instructions.stack, run->from_ns, run->until_ns);
}

static int take_calls(const ptd_paired_calls *calls, void *userdata) {
        followers *f = userdata;

        /* Without an item, they lie before the walk. */
        return f->instructions.stack.now.id != 0 ? ptd_shortcut_take(&f->shortcut, calls) : 0;
}

const ptd_follower *ptd_walk_follower(const ptd_stack *stack) {
        return (const ptd_follower *) ((const char *) stack - offsetof(ptd_follower, stack));
}

static int follow_thread(followers *f, ptd_thread *thread, const ptd_walk_options *options, ptd_error *err) {
        const ptd_pairing pairing = {
                .find_owner = ptd_shortcut_find_owner,
                .hides_stubs = !options->keep_stubs,
                .only_open_calls = options->only_open_calls,
                .needs_items = needs_items,
                .take_calls = take_calls,
        };
        /* The scan gets no window: the stack at its start depends on all that came before. */
        ptd_scan_options scan = {
                .level = PTD_SCAN_CALLS,
                .samples = true,
                .since_ns = options->from_ns,
                .leaves_function = ptd_symbols_leaves_function,
                .function_userdata = f->instructions.places->symbols,
                .pairing = options->first_id == 0 ? &pairing : NULL,
        };

        return ptd_thread_scan(thread, &scan, feed, f, err);
}

static int follow_items(followers *f, ptd_thread *thread, const ptd_walk_options *options, ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        int r = ptd_cursor_new_with_samples(thread, &cursor, err);

        if (r < 0)
                return r;
        for (r = ptd_cursor_go_to_id(cursor, options->first_id); r > 0;
             r = ptd_cursor_next(cursor, PTD_FORWARD))
                if (feed(ptd_cursor_item(cursor), 1, f) != 0)
                        break;
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}

/* In an instruction trace the stack is that of the last instruction, if nothing after it is missing. */
static void finish_waits(followers *f) {
        ptd_stack *stack = &f->instructions.stack;
        const ptd_off_cpu *intervals = stack->off_cpu;
        size_t count = stack->n_off_cpu;

        if (stack->n_frames == 0 || f->samples.last_ns != 0) {
                ptd_sample_follower_take_waits(&f->samples, PTD_NEVER);
                return;
        }
        PTD_FOREACH(interval, intervals, count)
                if (stack->result == 0 &&
                    ptd_wait_reaches_event(f->samples.analysis, f->samples.thread, interval))
                        ptd_stack_wait(stack, interval,
                                       ptd_off_cpu_end_ns(interval, f->samples.analysis->bundle));
}

int ptd_walk(ptd_analysis *analysis, ptd_thread *thread, const ptd_walk_options *options, ptd_error *err) {
        PTD_AUTO(followers_clear)
        followers f = {
                .instructions = { .places = &analysis->places, .keep_stubs = options->keep_stubs },
                .samples = { .analysis = analysis, .thread = thread, .stack = &f.instructions.stack },
                .shortcut = { .follower = &f.instructions, .makes_blocks = options->blocks },
                .from_ns = options->from_ns,
                .first_id = options->first_id,
                .last_id = options->last_id ?: PTD_NO_ITEM,
        };
        ptd_stack *stack = &f.instructions.stack;
        int r;

        if (ptd_stack_init(stack, options->window, options->fn, options->userdata) < 0 ||
            ptd_places_begin(&analysis->places, ptd_thread_process(thread)) < 0)
                return ptd_error_oom(err);

        r = options->older_callers && options->first_id == 0
                    ? ptd_older_callers_find(&f.callers, analysis, thread, err)
                    : 0;
        if (r < 0)
                return r;

        stack->n_off_cpu = ptd_analysis_off_cpu(analysis, thread, &stack->off_cpu);
        if (options->waits && options->first_id == 0)
                f.samples.n_waits = ptd_analysis_off_cpu(analysis, thread, &f.samples.waits);
        r = options->first_id != 0 && options->from_ns == 0 ? follow_items(&f, thread, options, err)
                                                            : follow_thread(&f, thread, options, err);
        if (r < 0 && stack->result == 0)
                return r;
        if (options->waits && !f.cut_short)
                finish_waits(&f);
        ptd_sample_follower_finish(&f.samples);
        ptd_stack_end_stretch(stack, PTD_END_OPEN);

        if (stack->result == -ENOMEM)
                return ptd_error_oom(err);
        return stack->result == PTD_STACK_DONE ? 0 : stack->result;
}
