#include <inttypes.h>

#include "ctl/bundle/listing.h"
#include "ctl/control/store.h"
#include "ctl/offline.h"
#include "ctl/output.h"
#include "ctl/sandbox/sandbox.h"

static struct {
        ctl_number last, count, skip, from_id;
        bool reverse, events, only_events, live;
        ctl_listing_style style;
        const char *output, *name;
} args;

/* The items to list, by id, with both ends included. */
typedef struct range {
        uint64_t first, last;
} range;

/* What --last, --skip and --count count. */
static bool is_counted(const ptd_item *item) {
        return item->kind == (args.only_events ? PTD_ITEM_EVENT : PTD_ITEM_INSTRUCTION);
}

static bool is_shown(const ptd_item *item) {
        return is_counted(item) || args.events || ptd_item_is_gap(item);
}

/* Cursor functions all return 1 on an item, 0 without one, or a negative errno. So do these. */
static int go_to_first(ptd_cursor *cursor, range span) {
        return span.first > 0 ? ptd_cursor_go_to_id(cursor, span.first)
                              : ptd_cursor_seek(cursor, 0, PTD_SEEK_START);
}

static int go_to_last(ptd_cursor *cursor, range span) {
        return span.last < UINT64_MAX ? ptd_cursor_go_to_id(cursor, span.last)
                                      : ptd_cursor_seek(cursor, 0, PTD_SEEK_END);
}

/* Ends the range before the item with the given id. */
static int end_before(ptd_cursor *cursor, uint64_t id, range *span) {
        int r = id < UINT64_MAX ? ptd_cursor_go_to_id(cursor, id) : 1;

        if (r > 0 && id < UINT64_MAX && (r = ptd_cursor_next(cursor, PTD_BACKWARD)) > 0)
                span->last = PTD_MIN(span->last, ptd_cursor_id(cursor));
        return r;
}

static int keep_newest(ptd_cursor *cursor, uint64_t count, range *span) {
        int r = count > 0 ? go_to_last(cursor, *span) : 0;

        for (; r > 0 && ptd_cursor_id(cursor) >= span->first; r = ptd_cursor_next(cursor, PTD_BACKWARD))
                if (is_counted(ptd_cursor_item(cursor)) && --count == 0) {
                        span->first = ptd_cursor_id(cursor);
                        break;
                }
        return r < 0 ? r : args.last.value > 0;
}

static int select_range(const ctl_listing *listing, ptd_cursor *cursor, const ptd_scan_options *window,
                        range *ret, ptd_error *err) {
        uint64_t after = UINT64_MAX, until_ns = window->until_ns;
        ptd_thread *thread = listing->thread;
        range span = { 0, UINT64_MAX };
        int r = 0;

        /* The last instructions are those that led to the event, and not the end of a crash handler. */
        if (args.last.given && !args.from_id.given && until_ns == 0 &&
            window->since_ns <= listing->event.time_ns)
                until_ns = listing->event.time_ns;
        if (until_ns == listing->event.time_ns && listing->event.id != PTD_NO_ITEM) {
                span.last = listing->event.id;
                until_ns = 0;
        }

        if (window->since_ns)
                r = ptd_thread_id_at(thread, window->since_ns, &span.first, err);
        if (r == 0 && until_ns && until_ns < UINT64_MAX)
                r = ptd_thread_id_at(thread, until_ns + 1, &after, err);
        if (r < 0)
                return r;

        if (args.from_id.given) {
                if (ptd_cursor_has_id(cursor, args.from_id.value) == 0)
                        return ptd_error_set(err, -ENOENT, "Thread %" PRId64 " has no item %" PRIu64,
                                             ptd_thread_tid(thread), args.from_id.value);
                /* Both of these look back from the item. */
                if (args.reverse || args.last.given)
                        span.last = args.from_id.value;
                else
                        span.first = PTD_MAX(span.first, args.from_id.value);
        }

        r = end_before(cursor, after, &span);
        if (r > 0 && args.last.given)
                r = keep_newest(cursor, args.last.value, &span);
        *ret = span;
        return r < 0 ? ptd_error_set(err, r, "Cannot decode: %m") : r;
}

static int list_range(ctl_listing *listing, ptd_cursor *cursor, range span, ptd_error *err) {
        uint64_t skip = args.skip.value, left = args.count.given ? args.count.value : UINT64_MAX;
        int r = args.reverse ? go_to_last(cursor, span) : go_to_first(cursor, span);

        for (; r > 0 && left > 0; r = ptd_cursor_next(cursor, args.reverse ? PTD_BACKWARD : PTD_FORWARD)) {
                const ptd_item *item = ptd_cursor_item(cursor);

                if (item->id < span.first || item->id > span.last)
                        break;
                if (skip > 0) {
                        skip -= is_counted(item);
                        continue;
                }
                left -= is_counted(item);
                r = is_shown(item) ? ctl_listing_print(listing, item, err) : 0;
                if (r < 0)
                        return r;
        }
        return r < 0 ? ptd_error_set(err, r, "Cannot decode: %m") : 0;
}

static bool wants_every_address(const ptd_scan_options *window) {
        return args.style.raw && !ctl_common.json && !args.reverse && !args.last.given &&
               !args.count.given && !args.skip.given && !args.from_id.given && !window->since_ns &&
               !window->until_ns;
}

static int list_thread(ctl_listing *listing, ptd_thread *thread, const ptd_scan_options *window,
                       ptd_error *err) {
        PTD_AUTO(ptd_cursor_freep) ptd_cursor *cursor = NULL;
        range span = {};
        int r;

        r = ctl_listing_begin_thread(listing, thread, err);
        if (r < 0)
                return r;
        if (wants_every_address(window))
                return ptd_thread_scan_addresses(thread, ctl_listing_print_addresses, NULL,
                                                 &listing->unshown_gaps, err);

        r = ptd_cursor_new(thread, &cursor, err) ?: select_range(listing, cursor, window, &span, err);
        return r > 0 ? list_range(listing, cursor, span, err) : r;
}

static int check_arguments(const char *operand, ptd_error *err) {
        if (args.live == !!operand)
                return ctl_usage_error(err, "Name a BUNDLE, or use --live for a running recording");
        if (args.name && !args.live)
                return ctl_usage_error(err, "--name chooses a running recording, so it needs --live");
        if (args.style.raw && !ctl_common.json &&
            (args.events || args.only_events || args.style.kind || args.style.time))
                return ctl_usage_error(
                        err,
                        "--raw prints only addresses; add --json for events, kinds or times without symbols");
        return 0;
}

static int open_trace(const char *operand, ptd_trace **ret, ptd_error *err) {
        ptd_bundle *bundle = NULL;
        int r = operand ? ctl_open_bundle_confined(operand, &bundle, err)
                        : ctl_live_bundle(args.name, &bundle, err);

        r = r ?: ctl_trace_of(bundle, ret, err);
        if (r == 0 && ptd_trace_is_sampled(*ret))
                return ptd_error_set(
                        err, -ENODATA,
                        "This recording has samples, not instructions; use \"ptctl why\" or \"ptctl profile\"");
        return r;
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_trace_freep) ptd_trace *trace = NULL;
        PTD_AUTO(ctl_listing_clear) ctl_listing listing = { 0 };
        /* Bare addresses and ids make sense for one thread only. */
        bool needs_one = (args.style.raw && !ctl_common.json) || args.from_id.given;
        ptd_scan_options window = { 0 };
        ptd_thread *only = NULL;
        int r;

        ctl_sandbox_allow_output(args.output);
        r = check_arguments(operands[0], err) ?: open_trace(operands[0], &trace, err);
        r = r ?: (needs_one ? ctl_pick_thread : ctl_obvious_thread)(trace, &only, err);
        r = r ?: ctl_window(trace, &window.since_ns, &window.until_ns, err);
        r = r ?: ctl_redirect(args.output, err);
        r = r ?: ctl_listing_init(&listing, trace, args.style, err);
        if (r < 0)
                return r;

        ctl_page();
        if (only)
                r = list_thread(&listing, only, &window, err);
        for (size_t i = 0; !only && r == 0 && i < ptd_trace_thread_count(trace); i++)
                r = list_thread(&listing, ptd_trace_thread(trace, i), &window, err);

        if (r == 0 && listing.unshown_gaps > 0)
                ctl_warn("the list has %" PRIu64 " %s; without --raw each is shown with its cause",
                         listing.unshown_gaps, listing.unshown_gaps == 1 ? "gap" : "gaps");
        return r;
}

static const ctl_option options[] = {
        CTL_OPTIONS_FROM(ctl_thread_options),
        { "last", CTL_NUMBER, &args.last, "N",
          "Keep only the last N instructions up to the event or --until" },
        { "count", CTL_NUMBER, &args.count, "N", "Stop after N instructions" },
        { "skip", CTL_NUMBER, &args.skip, "N", "Leave out the first N instructions of the list" },
        { "from-id", CTL_NUMBER, &args.from_id, "ID", "Start at this item; with --last, end there" },
        { "reverse", CTL_FLAG, &args.reverse, NULL, "List the newest first" },
        CTL_OPTIONS_FROM(ctl_window_options),
        { "raw", CTL_FLAG, &args.style.raw, NULL, "Print one address per instruction, and nothing else" },
        { "kind", CTL_FLAG, &args.style.kind, NULL, "Show each instruction's kind of control flow" },
        { "time", CTL_FLAG, &args.style.time, NULL, "Show times, in seconds on one clock for all threads" },
        { "events", CTL_FLAG, &args.events, NULL, "Show all events, not only gaps" },
        { "only-events", CTL_FLAG, &args.only_events, NULL,
          "Show and count events instead of instructions" },
        { "output,o", CTL_STRING, &args.output, "FILE", "Write to a file" },
        { "live", CTL_FLAG, &args.live, NULL, "Look at a running recording instead of a bundle" },
        { "name", CTL_STRING, &args.name, "NAME", "Which recording, if there are several" },
        CTL_OPTIONS_FROM(ctl_trace_options),
        { 0 },
};

CTL_VERB(decode) = {
        .name = "decode",
        .group = CTL_GROUP_READ,
        .rank = 18,
        .operands = "BUNDLE",
        .summary = "List the instructions that ran, oldest first",
        .description =
                "Without --tid it lists the thread that fired the trigger, or else each thread in turn. Gaps "
                "are always shown. --json prints one object per line.",
        .example = "ptctl decode /var/lib/ptd/run1 --last 20",
        .options = options,
        .max_operands = 1,
        .run = run,
};
