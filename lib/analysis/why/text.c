#include <inttypes.h>
#include <time.h>

#include "lib/analysis/why/private.h"
#include "lib/analysis/why/why.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define INNER_FRAMES 12
#define OUTER_FRAMES 4
#define MAX_OTHER_LINES 8
#define MAX_INLINED 3
#define MAX_NAME_WIDTH 56
#define TIME_WIDTH 10

/* The sections share their columns, so everything is laid out twice: first only to measure it. */
typedef struct page {
        const ptd_why *why;
        ptd_why_style style;
        FILE *file; /* NULL while measuring */
        int name_width, place_width;
} page;

static void print_heading(const page *p, const char *heading, const char *note) {
        if (p->file)
                fprintf(p->file, "\n%s%s%s%s%s%s\n", p->style.heading, heading, p->style.plain,
                        p->style.faint, note, p->style.plain);
}

static ptd_quantity before_end(const ptd_why *why, uint64_t time_ns) {
        ptd_quantity text = { "" };

        if (time_ns != 0 && time_ns <= why->activity.last_ns)
                snprintf(text.text, sizeof(text.text), "%s%.20s", time_ns < why->activity.last_ns ? "-" : "",
                         ptd_format_duration(why->activity.last_ns - time_ns).text);
        return text;
}

typedef struct row {
        const char *time, *name, *place, *note;
        bool faint;
} row;

static void print_row(page *p, row r) {
        const char *place = PTD_ESCAPED(r.place);
        bool noted = r.note && *r.note;
        char name[MAX_NAME_WIDTH + sizeof("...")];

        /* The name of a template's instance can fill the screen. */
        if (strlen(ptd_escape_into(name, MAX_NAME_WIDTH + 1, r.name)) < strlen(PTD_ESCAPED(r.name)))
                memcpy(name + strlen(name), "...", sizeof("..."));

        if (!p->file) {
                p->name_width = PTD_MAX(p->name_width, (int) strlen(name));
                p->place_width = PTD_MAX(p->place_width, (int) strlen(place));
                return;
        }
        fprintf(p->file, "%s%*s  %-*s  %-*s%s%s%s\n", r.faint ? p->style.faint : "",
                p->why->activity.last_ns != 0 ? TIME_WIDTH : 0, r.time, p->name_width, name,
                noted ? p->place_width : 0, place, noted ? "  " : "", noted ? PTD_ESCAPED(r.note) : "",
                r.faint ? p->style.plain : "");
}

static ptd_phrase frame_note(const ptd_backtrace_frame *frame, const ptd_symbol_context *context) {
        ptd_phrase note = { "" };

        if (frame->count > 1)
                snprintf(note.text, sizeof(note.text), "%s times", ptd_format_count(frame->count).text);
        else if (frame->start == PTD_START_SIGNAL)
                strcpy(note.text, "signal handler");
        else if (frame->origin)
                snprintf(note.text, sizeof(note.text), "tail call from %s", frame->origin->name);
        else if (!context->location.file)
                strcpy(note.text, "no code here");
        return note;
}

static void print_frame(page *p, size_t index) {
        const ptd_backtrace_frame *frame = &p->why->stack->frames[index];
        const ptd_symbol_context *context = &p->why->frame_contexts[index];
        bool runtime = context->location.file && ptd_function_is_runtime(frame->function);
        bool timed = frame->start != PTD_START_EARLIER && !p->why->sampled;

        /* The outermost ones are the program's own. */
        for (size_t i = PTD_MAX(context->n_sources, MAX_INLINED + 1) - (MAX_INLINED + 1);
             !runtime && i + 1 < context->n_sources; i++)
                print_row(p, (row){ "", context->sources[i].function ?: "?",
                                    ptd_source_phrase(&context->sources[i]).text, "inlined", false });
        print_row(
                p,
                (row){
                        .time = before_end(p->why, timed ? frame->start_ns : 0).text,
                        .name = frame->function->name,
                        .place = context->n_sources > 0
                                         ? ptd_source_phrase(&context->sources[context->n_sources - 1]).text
                                         : ptd_context_phrase(context).text,
                        .note = frame_note(frame, context).text,
                        .faint = runtime,
                });
}

static void print_omitted(const page *p, uint64_t count) {
        if (p->file && count > 0)
                fprintf(p->file, "%*s  ... %s more\n", TIME_WIDTH, "", ptd_format_count(count).text);
}

/* What led to main() is the same in every program. */
static size_t count_from_main(const ptd_frame_list *stack) {
        for (size_t i = 0; i < stack->n_frames; i++) {
                const char *name = stack->frames[i].function->name, *scope_end = strrchr(name, ':');

                /* Rust's is crate::main. */
                if (ptd_streq(scope_end ? scope_end + 1 : name, "main"))
                        return i + 1;
        }
        return stack->n_frames;
}

static void print_stack(page *p) {
        const ptd_frame_list *stack = p->why->stack;
        uint64_t omitted = 0, unlisted = stack->depth;
        size_t count = count_from_main(stack);

        if (p->why->sampled)
                print_heading(p, "Call stack", " of its last sample, innermost first");
        else
                print_heading(p, "Call stack", ", rebuilt from the trace, innermost first");

        PTD_FOREACH(frame, stack->frames, stack->n_frames)
                unlisted -= frame->count;
        for (size_t i = 0; i < count; i++) {
                if (i >= INNER_FRAMES && i + OUTER_FRAMES < count) {
                        omitted += stack->frames[i].count;
                        continue;
                }
                print_omitted(p, PTD_EXCHANGE(omitted, 0));
                print_frame(p, i);
        }
        print_omitted(p, unlisted);
}

static ptd_phrase call_note(const ptd_recent_call *recent) {
        const ptd_call *call = &recent->call;
        ptd_phrase note;
        char *end = note.text;

        if (recent->count > 1)
                end += sprintf(end, "%s times; the last ", ptd_format_count(recent->count).text);
        if (call->end_ns != 0)
                end += sprintf(end, "took %s", ptd_format_duration(call->end_ns - call->start_ns).text);
        else
                end += sprintf(end, "ran %s instructions", ptd_format_count(call->instructions).text);
        if (call->off_cpu_ns != 0)
                end += sprintf(end, ", %s off the CPU", ptd_format_duration(call->off_cpu_ns).text);
        if (call->end == PTD_END_UNWOUND)
                sprintf(end, ", then was unwound");
        return note;
}

static void print_calls(page *p) {
        if (p->why->n_calls > 0)
                print_heading(p, "Last calls", " that those frames made");
        PTD_FOREACH(recent, p->why->calls, p->why->n_calls) {
                const ptd_call *call = &recent->call;
                bool own_name = !call->stub || (call->function->symbol && call->function->symbol[0] != '_');
                ptd_phrase name;

                /* The program called strlen, not __strlen_evex. */
                snprintf(name.text, sizeof(name.text), "%.*s",
                         own_name ? INT32_MAX : (int) strcspn(call->stub->name, "@"),
                         own_name ? call->function->name : call->stub->name);
                print_row(p, (row){ before_end(p->why, call->start_ns).text, name.text,
                                    call->call_site != 0 ? ptd_context_phrase(&recent->site).text : "",
                                    call_note(recent).text, false });
        }
}

static void print_lines(page *p) {
        print_heading(p, p->why->sampled ? "Last sampled lines" : "Last lines", "");
        PTD_FOREACH(line, p->why->lines, p->why->n_lines) {
                const ptd_symbol_context *context = &line->context;
                const char *inlined = context->n_sources > 1 ? context->sources->function : NULL;

                print_row(p, (row){ before_end(p->why, line->time_ns).text,
                                    inlined ?: context->location.function->name,
                                    ptd_context_phrase(context).text, line->text, false });
        }
}

static void print_sections(page *p) {
        if (!p->why->frame_contexts)
                return;
        print_stack(p);
        print_calls(p);
        print_lines(p);
}

static void print_other(const page *p, const ptd_other_thread *other, int name_width) {
        const ptd_thread *thread = other->activity.thread;
        bool spinning = other->activity.state == PTD_STATE_SPINNING;

        fprintf(p->file, "%*" PRId64 "  %-*s  %s%s%s\n", TIME_WIDTH, ptd_thread_tid(thread), name_width,
                PTD_ESCAPED(ptd_thread_name(thread) ?: ""), spinning ? p->style.alert : "",
                PTD_ESCAPED(other->description), spinning ? p->style.plain : "");
}

static void print_others(const page *p) {
        const ptd_why *why = p->why;
        size_t shown = why->n_others > MAX_OTHER_LINES ? MAX_OTHER_LINES - 1 : why->n_others;
        size_t rest[PTD_STATE_UNSEEN + 1] = { 0 };
        const char *separator = "";
        int name_width = 0;

        if (why->n_others == 0)
                return;
        print_heading(p, "Other threads", "");
        PTD_FOREACH(other, why->others, shown)
                name_width =
                        PTD_MAX(name_width,
                                (int) strlen(PTD_ESCAPED(ptd_thread_name(other->activity.thread) ?: "")));
        PTD_FOREACH(other, why->others, shown)
                print_other(p, other, name_width);
        if (shown == why->n_others)
                return;

        for (size_t i = shown; i < why->n_others; i++)
                rest[why->others[i].activity.state]++;
        fprintf(p->file, "%*s  ... ", TIME_WIDTH, "");
        for (ptd_state state = 0; state <= PTD_STATE_UNSEEN; state++)
                if (rest[state] > 0)
                        fprintf(p->file, "%s%s %s", PTD_EXCHANGE(separator, ", "),
                                ptd_format_count(rest[state]).text, ptd_state_name(state));
        fputs("; --json lists them all\n", p->file);
}

static void print_top(const page *p) {
        const ptd_why *why = p->why;
        const ptd_bundle *bundle = why->analysis->bundle;
        const ptd_thread *thread = why->activity.thread;
        time_t end = bundle->recording.end_realtime_ns / PTD_NS_PER_SEC;
        char date[64];
        struct tm parts;

        fprintf(p->file, "%s%s", p->style.heading, PTD_ESCAPED(why->headline));
        if (why->trigger->tid > 0 && !why->fired)
                fprintf(p->file, ", in thread %" PRId64, why->trigger->tid);
        fputs(p->style.plain, p->file);
        if (bundle->host.name)
                fprintf(p->file, ", on %s", PTD_ESCAPED(bundle->host.name));
        if (end != 0 && gmtime_r(&end, &parts) && strftime(date, sizeof(date), "%F %T UTC", &parts) > 0)
                fprintf(p->file, ", at %s", date);
        fputs("\n\n", p->file);

        if (thread) {
                fprintf(p->file, "Thread %" PRId64, ptd_thread_tid(thread));
                if (ptd_thread_name(thread))
                        fprintf(p->file, " (%s)", PTD_ESCAPED(ptd_thread_name(thread)));
                fprintf(p->file, " of process %" PRId64 "\n", ptd_thread_pid(thread));
        }
        fprintf(p->file, "%s%s%s\n", p->style.alert, PTD_ESCAPED(why->explanation), p->style.plain);
}

static void print_clock(const page *p) {
        const ptd_why *why = p->why;
        uint64_t last_ns = why->activity.last_ns;
        ptd_quantity span = ptd_format_duration(last_ns - PTD_MIN(why->backtrace.first_ns, last_ns));

        if (last_ns == 0) {
                fputs("The trace has no clock.", p->file);
                return;
        }
        fprintf(p->file, "Times count back from the thread's last %s, and are good to %s.",
                why->sampled ? "sample" : "instruction", ptd_format_duration(why->resolution_ns).text);
        if (why->shortened)
                fprintf(p->file,
                        "\nOnly its last %s were read; --since 0 reads all, and may find more outer frames.",
                        span.text);
        else
                fprintf(p->file, " History: %s.", span.text);
}

static void print_history(const page *p) {
        const ptd_why *why = p->why;
        const ptd_backtrace *backtrace = &why->backtrace;
        uint64_t last_ns = why->activity.last_ns;

        fprintf(p->file, "\n%s", p->style.faint);
        print_clock(p);
        fprintf(p->file, "%s\n", p->style.plain);

        if (backtrace->gaps == 0)
                return;
        if (backtrace->gaps == 1)
                fputs("The history has a gap", p->file);
        else
                fprintf(p->file, "The history has %s gaps, the last",
                        ptd_format_count(backtrace->gaps).text);
        if (backtrace->last_gap_ns != 0)
                fprintf(p->file, " at %s", before_end(why, PTD_MIN(backtrace->last_gap_ns, last_ns)).text);
        fprintf(p->file, ": %s.\n", PTD_ESCAPED(backtrace->last_gap));
}

void ptd_why_print(const ptd_why *why, const ptd_why_style *style, FILE *file) {
        page p = { why, .style = style ? *style : (ptd_why_style){ "", "", "", "" } };

        print_sections(&p);
        p.file = file;
        print_top(&p);
        print_sections(&p);
        print_others(&p);
        if (why->frame_contexts)
                print_history(&p);
        if (why->trigger->core_dump)
                fprintf(file, "Core dump: %s\n", PTD_ESCAPED(why->trigger->core_dump));
}
