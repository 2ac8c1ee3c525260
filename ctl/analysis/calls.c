#include "ctl/analysis/tree.h"
#include "ctl/output.h"
#include "lib/analysis/stack/matcher.h"

static ctl_number max_depth, min_duration;
static const char *function, *slowest;

static const ctl_option options[] = {
        { "depth", CTL_NUMBER, &max_depth, "N", "Show only the outermost N levels" },
        { "min-duration", CTL_DURATION, &min_duration, "TIME",
          "Hide calls shorter than this, such as 10us" },
        { "function", CTL_STRING, &function, "NAME", "Show only this function's calls, with their callees" },
        { "slowest", CTL_STRING, &slowest, "FUNCTION", "Set its slowest call beside the median one" },
        CTL_OPTIONS_FROM(ctl_analysis_options),
        { 0 },
};

typedef struct filter {
        ctl_tree tree;
        ptd_subtrees subtrees; /* of --function */
        int failure;           /* of printing */
} filter;

static void filter_clear(filter *f) {
        ctl_tree_clear(&f->tree);
        ptd_matcher_clear(&f->subtrees.matcher);
}

static uint64_t duration_of(const ptd_call_event *event) {
        return event->call ? event->call->end_ns - event->call->start_ns : event->until_ns - event->time_ns;
}

static int show_event(const ptd_call_event *event, void *userdata) {
        filter *f = userdata;
        bool wanted = !function || ptd_subtrees_follow(&f->subtrees, event);
        uint32_t depth = event->depth - PTD_MIN(f->subtrees.root.depth, event->depth);

        if (event->kind == PTD_CALL_BLOCK)
                return f->failure = ctl_tree_print_block(&f->tree, event->block);
        /* One that calls outlast concerns only those. */
        if (event->kind == PTD_CALL_GAP && event->depth > 0 && !wanted)
                return 0;
        if (event->kind == PTD_CALL_GAP && max_depth.given)
                depth = PTD_MIN(depth, max_depth.value);
        if (event->kind != PTD_CALL_GAP && (!wanted || (max_depth.given && depth >= max_depth.value) ||
                                            duration_of(event) < min_duration.value))
                return 0;
        return f->failure = ctl_tree_print(&f->tree, event, depth);
}

static int show_trees(const ctl_subject *subject, ptd_error *err) {
        PTD_AUTO(filter_clear) filter f = { .subtrees.matcher.name = function };
        bool whole = !function && !max_depth.given && !min_duration.given && !ctl_common.json;
        ptd_thread *thread;
        int r = 0;

        ctl_tree_init(&f.tree, subject);
        ctl_page();
        for (size_t i = 0; r >= 0 && (thread = ctl_subject_thread(subject, i)); i++) {
                r = ctl_tree_begin_thread(&f.tree, thread, err);
                f.subtrees.inside = false;
                r = r
                            ?: ptd_calls_read(subject->analysis, thread, subject->window,
                                              whole ? PTD_CALLS_BLOCKS : 0, show_event, &f, err);
                f.failure = f.failure ?: ctl_tree_end_thread(&f.tree);
        }
        if (f.failure < 0)
                return ptd_error_set(err, f.failure, "Cannot list the calls: %m");
        if (r < 0)
                return r;

        if (function && !f.subtrees.matched)
                return ctl_no_such_call(err, function);
        if (!f.tree.any_shown)
                ctl_warn("No calls to show");
        return 0;
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ctl_subject_clear) ctl_subject subject = { 0 };
        int r;

        if (slowest && (function || max_depth.given || min_duration.given))
                return ctl_usage_error(err, "--slowest shows no tree, so leave out --function, --depth and "
                                            "--min-duration");
        if (max_depth.given && max_depth.value == 0)
                return ctl_usage_error(err, "--depth counts levels, so it must be at least 1");

        r = ctl_subject_open(&subject, operands[0], err);
        if (r < 0)
                return r;
        if (min_duration.value > 0 && subject.resolution_ns == 0)
                return ptd_error_set(err, -ENODATA, "The trace has no clock; leave out --min-duration");
        if (slowest)
                return ctl_show_slowest(&subject, slowest, err);

        /* Where no thread is the obvious one, all are shown. */
        if (!function)
                r = ctl_obvious_thread(subject.trace, &subject.thread, err);
        return r < 0 ? r : show_trees(&subject, err);
}

CTL_VERB(calls) = {
        .name = "calls",
        .group = CTL_GROUP_READ,
        .rank = 30,
        .operands = "BUNDLE",
        .summary = "Show the call tree, with durations",
        .description = "Shows the thread that --tid names or that fired the trigger, or else all threads. "
                       "--function and --slowest look in all threads unless --tid is given.",
        .example = "ptctl calls last --function handle_request --depth 3 --min-duration 10us",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
        .run = run,
};
