/* The section "Other threads". */
#include <inttypes.h>

#include "lib/analysis/why/text-page.h"
#include "lib/base/units.h"

#define MAX_OTHER_LINES 8
#define MAX_OTHER_FRAMES 8
#define MAX_ALIKE_IDS 6

/* The callers of the frame that the description names, on one line. */
static void print_callers(const ptd_why_page *p, const ptd_other_thread *other, int indent) {
        const ptd_frame_list *stack = &other->stack;
        size_t first = ptd_activity_own_frame(&other->activity, p->why->analysis, stack, 0) + 1;
        size_t end = ptd_count_from_main(stack), i;
        int width = 0;

        if (first > stack->n_frames)
                first = 1;
        else
                while (end > first && ptd_function_is_runtime(stack->frames[end - 1].function))
                        end--;
        if (first >= end || other->activity.state == PTD_STATE_EXITED)
                return;

        fprintf(p->file, "%*s%s", indent, "", p->style.faint);
        for (i = first; i < end && i < first + MAX_OTHER_FRAMES && width < PTD_WHY_STACK_WIDTH; i++)
                width += fprintf(p->file, "%s< %s", i > first ? " " : "",
                                 PTD_ESCAPED(ptd_short_name(stack->frames[i].function->name).text));
        fprintf(p->file, "%s%s\n", i < end ? " < ..." : "", p->style.plain);
}

static void print_other(const ptd_why_page *p, const ptd_other_thread *other, int name_width) {
        const ptd_thread *thread = other->activity.thread;
        bool spinning = other->activity.state == PTD_STATE_SPINNING;

        fprintf(p->file, "%*" PRId64 "  %-*s  %s%s%s\n", PTD_WHY_TIME_WIDTH, ptd_thread_tid(thread),
                name_width, PTD_ESCAPED(ptd_thread_name(thread) ?: ""), spinning ? p->style.alert : "",
                PTD_ESCAPED(other->description), spinning ? p->style.plain : "");
        print_callers(p, other, PTD_WHY_TIME_WIDTH + name_width + 6);
}

static void print_alike(const ptd_why_page *p, const ptd_other_thread *first, int indent) {
        const ptd_other_thread *end = p->why->others + p->why->n_others;
        size_t named = 0;

        fprintf(p->file, "%*sand %s more with this stack:", indent, "",
                ptd_format_count(first->n_alike - 1).text);
        for (const ptd_other_thread *other = first + 1; other < end && named < MAX_ALIKE_IDS; other++)
                if (other->first_alike == first)
                        fprintf(p->file, "%s %" PRId64, named++ > 0 ? "," : "",
                                ptd_thread_tid(other->activity.thread));
        fputs(named + 1 < first->n_alike ? ", ...\n" : "\n", p->file);
}

static bool is_deadlocked(const ptd_why *why, const ptd_thread *thread) {
        PTD_FOREACH(member, why->deadlock, PTD_MIN(why->n_deadlocked, MAX_OTHER_LINES))
                if (member->thread == thread)
                        return true;
        return false;
}

/* Whether it gets lines of its own. *n_groups counts those that were asked about. */
static bool is_shown(const ptd_why *why, const ptd_other_thread *other, size_t *n_groups) {
        return (other->n_alike > 0 && ++*n_groups <= MAX_OTHER_LINES) ||
               is_deadlocked(why, other->activity.thread);
}

void ptd_why_print_others(const ptd_why_page *p) {
        const ptd_why *why = p->why;
        size_t rest[PTD_STATE_UNSEEN + 1] = { 0 }, n_groups = 0, n_rest = 0;
        const char *separator = "";
        int name_width = 0;

        if (why->n_others == 0)
                return;
        ptd_why_print_heading(p, "Other threads", "");
        PTD_FOREACH(other, why->others, why->n_others)
                if (is_shown(why, other, &n_groups))
                        name_width = PTD_MAX(
                                name_width,
                                (int) strlen(PTD_ESCAPED(ptd_thread_name(other->activity.thread) ?: "")));

        n_groups = 0;
        PTD_FOREACH(other, why->others, why->n_others) {
                if (!is_shown(why, other, &n_groups)) {
                        rest[other->activity.state] += other->n_alike;
                        n_rest += other->n_alike;
                        continue;
                }
                print_other(p, other, name_width);
                if (other->n_alike > 1)
                        print_alike(p, other, PTD_WHY_TIME_WIDTH + name_width + 6);
        }
        if (n_rest == 0)
                return;

        fprintf(p->file, "%*s  ... ", PTD_WHY_TIME_WIDTH, "");
        for (ptd_state state = 0; state <= PTD_STATE_UNSEEN; state++)
                if (rest[state] > 0)
                        fprintf(p->file, "%s%s %s", PTD_EXCHANGE(separator, ", "),
                                ptd_format_count(rest[state]).text, ptd_state_name(state));
        fputs("; --json lists them all\n", p->file);
}
