#include "ctl/analysis/tree.h"

#include <inttypes.h>

#include "ctl/output.h"
#include "lib/analysis/stack/call-block.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* Deeper levels get a number, so that output grows no faster than the calls. */
#define MAX_INDENT 64
#define MAX_NAME_SIZE 4096
/* Two names, the columns, the indent and the notes. */
#define MAX_LINE_SIZE (2 * MAX_NAME_SIZE + 1024)

/* A fixed size is quicker to write than the exact one. */
#define BLANKS_AT_ONCE 64
#define NAME_AT_ONCE 32

#define TAIL_CALL_NOTE "  (tail call)"

#define START_WIDTH 21
#define MAX_CLOCK_SECONDS 999999999
#define DURATION_WIDTH 16
/* What fits there: more than a day. */
#define MAX_DURATION_NS UINT64_C(99999999999999)
#define COUNT_WIDTH 14
#define COLUMNS_WIDTH (START_WIDTH + DURATION_WIDTH + COUNT_WIDTH + 2)

void ctl_tree_init(ctl_tree *tree, const ctl_subject *subject) {
        *tree = (ctl_tree){ .subject = subject };
        for (unsigned i = 0; i < 1000; i++) {
                sprintf(tree->zero_padded[i], "%03u", i);
                sprintf(tree->blank_padded[i], "%3u", i);
        }
}

void ctl_tree_clear(ctl_tree *tree) {
        PTD_FOREACH(name, tree->names, tree->n_names)
                free(name->text);
        free(tree->names);
        ptd_json_freep(&tree->json);
}

int ctl_tree_begin_thread(ctl_tree *tree, ptd_thread *thread, ptd_error *err) {
        tree->thread = thread;
        tree->thread_shown = tree->event_shown = false;
        return ptd_event_mark_find(thread, &tree->event, err);
}

int ctl_tree_flush(ctl_tree *tree) {
        size_t size = PTD_EXCHANGE(tree->used, 0);

        return fwrite(tree->buffer, 1, size, stdout) == size ? 0 : ptd_errno();
}

bool ctl_tree_is_after_event(const ctl_tree *tree, const ptd_call_event *event) {
        const ptd_call *call = event->call;

        return ptd_event_mark_precedes(&tree->event, call ? call->first_id : 0, event->time_ns);
}

bool ctl_tree_explain_wait(const ctl_tree *tree, const ptd_call_event *event, ptd_wait *ret) {
        const ptd_off_cpu *interval =
                ptd_analysis_off_cpu_at(tree->subject->analysis, tree->thread, event->time_ns);

        if (interval)
                ptd_wait_explain(tree->subject->analysis, tree->thread, interval, ret);
        return interval;
}

static const ctl_tree_name *add_name(ctl_tree *tree, const ptd_function *function) {
        char escaped[MAX_NAME_SIZE];
        ctl_tree_name *name;

        while (tree->n_names <= function->id)
                if (!PTD_APPEND(tree->names, tree->n_names))
                        return NULL;
        name = &tree->names[function->id];
        name->text =
                ptd_format("%-*s", NAME_AT_ONCE, ptd_escape_into(escaped, sizeof(escaped), function->name));
        name->length = strlen(escaped);
        name->is_made_up = !function->symbol;
        return name->text ? name : NULL;
}

static inline const ctl_tree_name *name_of(ctl_tree *tree, uint32_t function) {
        if (PTD_LIKELY(function < tree->n_names && tree->names[function].text))
                return &tree->names[function];
        return add_name(tree, ptd_symbols_function(tree->subject->analysis->symbols, function));
}

/* The columns are filled from the right, in a line of blanks. printf() would take most of the run time.
 * These return where the number begins. */
static inline char *put_three_digits(const ctl_tree *tree, char *end, unsigned value) {
        return memcpy(end - 3, tree->zero_padded[value], 3);
}

static inline char *put_count(const ctl_tree *tree, char *end, uint64_t value) {
        for (; value >= 1000; value /= 1000)
                end = put_three_digits(tree, end, value % 1000);
        memcpy(end - 3, tree->blank_padded[value], 3);
        return end - 1 - (value >= 10) - (value >= 100);
}

static inline char *put_microseconds(const ctl_tree *tree, char *end, uint64_t ns) {
        ns = PTD_MIN(ns, MAX_DURATION_NS);
        end = put_three_digits(tree, end, ns % 1000);
        *--end = '.';
        return put_count(tree, end, ns / 1000);
}

/* As ptd_format_moment(). */
static void put_clock(const ctl_tree *tree, char *line, uint64_t time_ns) {
        uint64_t zero_ns = tree->event.time_ns, ns = PTD_MAX(time_ns, zero_ns) - PTD_MIN(time_ns, zero_ns);
        char *start = line + START_WIDTH;

        for (int i = 0; i < 3; i++, ns /= 1000)
                start = put_three_digits(tree, start, ns % 1000);
        *--start = '.';
        start = put_count(tree, start, PTD_MIN(ns, MAX_CLOCK_SECONDS));
        if (zero_ns != 0 && time_ns != zero_ns)
                start[-1] = time_ns < zero_ns ? '-' : '+';
}

static char *begin_line(ctl_tree *tree, const ptd_call_event *event, uint32_t depth) {
        char *line = tree->buffer + tree->used,
             *text = line + COLUMNS_WIDTH + 2 * PTD_MIN(depth, MAX_INDENT);

        for (char *blanks = line; blanks < text; blanks += BLANKS_AT_ONCE)
                memset(blanks, ' ', BLANKS_AT_ONCE);
        if (event->time_ns != 0)
                put_clock(tree, line, event->time_ns);
        return depth > MAX_INDENT ? text + sprintf(text, "[%" PRIu32 "] ", depth) : text;
}

static char *put_notes(char *text, const ptd_call *call) {
        static const char *const starts[PTD_START_SAMPLED + 1] = {
                [PTD_START_TAIL_CALL] = TAIL_CALL_NOTE,
                [PTD_START_SIGNAL] = "  (signal handler)",
                [PTD_START_EARLIER] = "  (began earlier)",
                [PTD_START_RESUMED] = "  (resumed)",
        };
        static const char *const ends[PTD_END_SAMPLED + 1] = {
                [PTD_END_UNWOUND] = "  (unwound)",
                [PTD_END_SUSPENDED] = "  (suspended)",
                [PTD_END_GAP] = "  (cut by a gap)",
                [PTD_END_OPEN] = "  (not finished)",
        };

        if (starts[call->start])
                text = stpcpy(text, starts[call->start]);
        return ends[call->end] ? stpcpy(text, ends[call->end]) : text;
}

/* stub is a function's id, or 0. NULL if memory is short. */
static PTD_ALWAYS_INLINE char *put_name(ctl_tree *tree, char *text, uint32_t function, uint32_t stub) {
        const ctl_tree_name *name = name_of(tree, function);

        if (!name)
                return NULL;
        if (PTD_LIKELY(name->length <= NAME_AT_ONCE))
                memcpy(text, name->text, NAME_AT_ONCE);
        else
                memcpy(text, name->text, name->length);
        text += name->length;

        /* In a stripped library, the stub's is the only name there is. */
        if (PTD_UNLIKELY(name->is_made_up & (stub != 0)) && (name = name_of(tree, stub)))
                text = stpcpy(mempcpy(stpcpy(text, "  (via "), name->text, name->length), ")");
        return text;
}

static char *put_call(ctl_tree *tree, char *text, const ptd_call *call) {
        char *duration_end = tree->buffer + tree->used + START_WIDTH + DURATION_WIDTH;

        if (call->end_ns != 0)
                put_microseconds(tree, duration_end, call->end_ns - call->start_ns)[-1] =
                        ptd_call_is_partial(call) ? '>' : ' ';
        put_count(tree, duration_end + COUNT_WIDTH, call->instructions + call->samples)[-1] =
                call->incomplete ? '>' : ' ';
        text = put_name(tree, text, call->function->id, call->stub ? call->stub->id : 0);
        return text ? put_notes(text, call) : NULL;
}

static int print_heading(ctl_tree *tree) {
        const char *name = ptd_thread_name(tree->thread);
        int r = ctl_tree_flush(tree);

        if (!tree->any_shown)
                ctl_subject_print_clock(tree->subject);
        printf("\n%sThread %" PRId64, ctl_paint(CTL_BOLD), ptd_thread_tid(tree->thread));
        if (name)
                printf(" (%s)", PTD_ESCAPED(name));
        printf(" of process %" PRId64 "\n%*s%*s%*s  CALL%s\n", ptd_thread_pid(tree->thread), START_WIDTH,
               "START (s)", DURATION_WIDTH, "DURATION (us)", COUNT_WIDTH, tree->subject->unit_heading + 1,
               ctl_paint(CTL_PLAIN));
        return r;
}

static char *put_wait(const ctl_tree *tree, char *text, const ptd_call_event *event) {
        ptd_wait wait;

        text += sprintf(text, "%s[off the CPU: %s", ctl_paint(CTL_CYAN),
                        event->preempted ? "preempted" : "blocked");
        if (ctl_tree_explain_wait(tree, event, &wait))
                text = stpcpy(text, PTD_ESCAPED(ptd_wait_remarks(&wait).text));
        return text + sprintf(text, "]%s", ctl_paint(CTL_PLAIN));
}

/* A JIT makes a gap in every request. So one that calls outlast gets a line only the first time, and one
 * that ends them only if that is not the line above. */
static bool count_repeated_gap(ctl_tree *tree, const ptd_call_event *event) {
        PTD_FOREACH(known, tree->gaps, tree->n_causes) {
                bool repeated = event->depth > 0 || tree->last_line == known;

                if (!ptd_streq(known->cause, event->cause))
                        continue;
                known->unlisted += repeated;
                tree->last_line = event->depth == 0 ? known : tree->last_line;
                return repeated;
        }
        tree->last_line = NULL;
        if (tree->n_causes < CTL_TREE_MAX_CAUSES) {
                tree->gaps[tree->n_causes] = (ctl_tree_gaps){ event->cause, 0 };
                tree->last_line = event->depth == 0 ? &tree->gaps[tree->n_causes] : NULL;
                tree->n_causes++;
        }
        return false;
}

int ctl_tree_end_thread(ctl_tree *tree) {
        int r = ctl_tree_flush(tree);

        PTD_FOREACH(gaps, tree->gaps, tree->n_causes)
                if (gaps->unlisted > 0)
                        printf("%*s%s[%s more gap%s: %s]%s\n", COLUMNS_WIDTH, "", ctl_paint(CTL_YELLOW),
                               ptd_format_count(gaps->unlisted).text, gaps->unlisted == 1 ? "" : "s",
                               PTD_ESCAPED(gaps->cause), ctl_paint(CTL_PLAIN));
        tree->n_causes = 0;
        tree->last_line = NULL;
        return r;
}

static inline int end_line(ctl_tree *tree, char *text) {
        *text++ = '\n';
        tree->used = text - tree->buffer;
        return tree->used > sizeof(tree->buffer) - MAX_LINE_SIZE ? ctl_tree_flush(tree) : 0;
}

static int print_text(ctl_tree *tree, const ptd_call_event *event, uint32_t depth) {
        char *text;

        if (PTD_LIKELY(event->kind != PTD_CALL_GAP))
                tree->last_line = NULL;
        else if (count_repeated_gap(tree, event))
                return 0;
        if (PTD_UNLIKELY(ctl_tree_is_after_event(tree, event)) && !PTD_EXCHANGE(tree->event_shown, true))
                tree->used += sprintf(tree->buffer + tree->used, "%s%*s  --- after the event ---%s\n",
                                      ctl_paint(CTL_BOLD), COLUMNS_WIDTH - 2, "", ctl_paint(CTL_PLAIN));
        text = begin_line(tree, event, depth);

        if (event->kind == PTD_CALL_ENTER) {
                text = put_call(tree, text, event->call);
                if (!text)
                        return -ENOMEM;
        } else if (event->kind == PTD_CALL_GAP) {
                text += sprintf(text, "%s[gap: %s]%s", ctl_paint(CTL_YELLOW), PTD_ESCAPED(event->cause),
                                ctl_paint(CTL_PLAIN));
        } else {
                put_microseconds(tree, tree->buffer + tree->used + START_WIDTH + DURATION_WIDTH,
                                 event->until_ns - event->time_ns);
                text = put_wait(tree, text, event);
        }
        return end_line(tree, text);
}

int ctl_tree_print(ctl_tree *tree, const ptd_call_event *event, uint32_t depth) {
        if (!tree->thread_shown) {
                int r = ctl_common.json ? ctl_tree_json_heading(tree) : print_heading(tree);

                if (r < 0)
                        return r;
                tree->thread_shown = tree->any_shown = true;
        }
        return ctl_common.json ? ctl_tree_print_json(tree, event, depth) : print_text(tree, event, depth);
}

/* The first bytes of a line, which stay the same for a microsecond but for the clock's last digits. */
typedef struct line_head {
        char text[BLANKS_AT_ONCE];
        uint64_t from_ns; /* the distance from time zero at which those digits are 000 */
} line_head;

/* print_text(), for a call that is not deeper than MAX_INDENT. */
static inline int print_brief_call(ctl_tree *tree, const ptd_call_block *block, const ptd_brief_call *call,
                                   line_head *head) {
        uint64_t time_ns = block->time_ns + call->from.time_ns, zero_ns = tree->event.time_ns;
        uint64_t distance_ns = PTD_MAX(time_ns, zero_ns) - PTD_MIN(time_ns, zero_ns);
        unsigned duration_ns = ptd_brief_duration_ns(call);
        char *line = tree->buffer + tree->used, *duration_end = line + START_WIDTH + DURATION_WIDTH, *text;

        if (PTD_UNLIKELY(distance_ns - head->from_ns >= 1000)) {
                memset(head->text, ' ', sizeof(head->text));
                put_clock(tree, head->text, time_ns);
                head->from_ns = distance_ns / 1000 * 1000;
        }
        memcpy(line, head->text, BLANKS_AT_ONCE);
        memset(line + BLANKS_AT_ONCE, ' ', BLANKS_AT_ONCE);
        text = line + COLUMNS_WIDTH + 2 * (block->depth + call->depth);
        if (text > line + 2 * BLANKS_AT_ONCE)
                memset(line + 2 * BLANKS_AT_ONCE, ' ', BLANKS_AT_ONCE);

        put_three_digits(tree, line + START_WIDTH, distance_ns - head->from_ns);
        put_three_digits(tree, duration_end, duration_ns % 1000)[-1] = '.';
        memcpy(duration_end - strlen("000.000"), tree->blank_padded[duration_ns / 1000], 3);
        put_count(tree, duration_end + COUNT_WIDTH, ptd_brief_instructions(call));

        text = put_name(tree, text, call->function, call->stub);
        if (!text)
                return -ENOMEM;
        memcpy(text, TAIL_CALL_NOTE, sizeof(TAIL_CALL_NOTE));
        return end_line(tree, text + strlen(TAIL_CALL_NOTE) * (call->tail_calls & PTD_BY_TAIL_CALL));
}

static int print_event(const ptd_call_event *event, void *tree) {
        return print_text(tree, event, event->depth);
}

/* Whether its calls have times, and none is so deep or so near to the event that its line looks different.
 */
static bool is_plain(const ctl_tree *tree, const ptd_call_block *block) {
        uint64_t zero_ns = tree->event.time_ns, end_ns = block->time_ns + UINT16_MAX;

        return block->time_ns != 0 && ptd_call_block_stays_above(block, MAX_INDENT + 1) &&
               (zero_ns < block->time_ns || zero_ns > end_ns) &&
               (tree->event_shown || !ptd_event_mark_precedes(&tree->event, block->id + UINT16_MAX, end_ns));
}

int ctl_tree_print_block(ctl_tree *tree, const ptd_call_block *block) {
        line_head head = { .from_ns = UINT64_MAX / 2 };
        int r = 0;

        if (!is_plain(tree, block))
                return ptd_call_block_play(block, false, print_event, tree);
        tree->last_line = NULL;
        for (size_t i = 0; r == 0 && i < block->count; i++)
                r = print_brief_call(tree, block, block->calls + i, &head);
        return r;
}
