#include <inttypes.h>
#include <time.h>

#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/why/text-page.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

#define INNER_FRAMES 12
#define OUTER_FRAMES 4
#define RUNTIME_FRAMES 4
#define MAX_INLINED 3

void ptd_why_print_heading(const ptd_why_page *p, const char *heading, const char *note) {
        if (p->file)
                fprintf(p->file, "\n%s%s%s%s%s%s\n", p->style.heading, heading, p->style.plain,
                        p->style.faint, note, p->style.plain);
}

static ptd_quantity offset_of(const ptd_why *why, uint64_t time_ns) {
        return time_ns > 1 && ptd_why_origin_ns(why) != 0
                       ? ptd_format_offset(time_ns, ptd_why_origin_ns(why))
                       : (ptd_quantity){ "" };
}

typedef struct row {
        const char *time, *name, *place, *note;
        bool faint;
} row;

static void print_row(ptd_why_page *p, row r) {
        const char *place = PTD_ESCAPED(r.place);
        bool noted = r.note && *r.note;
        const char *name = PTD_ESCAPED(ptd_short_name(r.name).text);

        if (!p->file) {
                p->name_width = PTD_MAX(p->name_width, (int) PTD_MIN(strlen(name), PTD_SHORT_NAME_WIDTH));
                p->place_width = PTD_MAX(p->place_width, (int) strlen(place));
                return;
        }
        fprintf(p->file, "%s%*s  %-*s  %-*s%s%s%s\n", r.faint ? p->style.faint : "",
                p->why->activity.last_ns != 0 ? PTD_WHY_TIME_WIDTH : 0, r.time, p->name_width, name,
                noted ? p->place_width : 0, place, noted ? "  " : "", noted ? PTD_ESCAPED(r.note) : "",
                r.faint ? p->style.plain : "");
}

static ptd_phrase frame_note(const ptd_backtrace_frame *frame, const ptd_symbol_context *context) {
        ptd_phrase note = { "" };

        if (frame->count > 1)
                snprintf(note.text, sizeof(note.text), "%s%s times", frame->uncounted ? "at least " : "",
                         ptd_format_count(frame->count).text);
        else if (frame->start == PTD_START_SIGNAL)
                strcpy(note.text, "signal handler");
        else if (frame->origin)
                snprintf(note.text, sizeof(note.text), "tail call from %.200s",
                         ptd_short_name(frame->origin->name).text);
        else if (!context->location.file)
                strcpy(note.text, "no code here");
        else if (ptd_file_is_jit(context->location.file))
                strcpy(note.text, "JIT-compiled code");
        return note;
}

static void print_frame(ptd_why_page *p, size_t index) {
        const ptd_backtrace_frame *frame = &p->why->stack->frames[index];
        const ptd_symbol_context *context = &p->why->frame_contexts[index];
        bool runtime = context->location.file && ptd_why_own_frame(p->why, index) != index;
        bool timed = frame->start != PTD_START_EARLIER && !p->why->sampled;
        ptd_phrase note = frame_note(frame, context);

        ptd_why_arguments_append(ptd_why_values_of(p->why, p->why->stack), p->why->stack, index, &note);
        /* The outermost ones are the program's own. */
        for (size_t i = PTD_MAX(context->n_sources, MAX_INLINED + 1) - (MAX_INLINED + 1);
             !runtime && i + 1 < context->n_sources; i++)
                print_row(p, (row){ "", context->sources[i].function ?: "?",
                                    ptd_source_phrase(&context->sources[i]).text, "inlined", false });
        print_row(
                p,
                (row){
                        .time = offset_of(p->why, timed ? frame->start_ns : 0).text,
                        .name = frame->function->name,
                        .place = context->n_sources > 0
                                         ? ptd_source_phrase(&context->sources[context->n_sources - 1]).text
                                         : ptd_context_phrase(context).text,
                        .note = note.text,
                        .faint = runtime,
                });
}

static void print_omitted(const ptd_why_page *p, uint64_t count) {
        if (p->file && count > 0)
                fprintf(p->file, "%*s  ... %s more\n", PTD_WHY_TIME_WIDTH, "", ptd_format_count(count).text);
}

/* What led to main() or to a thread's function is the same in every program. */
size_t ptd_count_from_main(const ptd_frame_list *stack) {
        for (size_t i = 0; i < stack->n_frames; i++) {
                const char *name = stack->frames[i].function->name,
                           *scope_end = strrchr(name, ':') ?: strrchr(name, '.');

                /* Rust's is crate::main, and Go's main.main. */
                if (ptd_streq(scope_end ? scope_end + 1 : name, "main"))
                        return i + 1;
        }
        for (size_t i = stack->n_frames; stack->whole && i > 0; i--)
                if (!ptd_function_is_system(stack->frames[i - 1].function) &&
                    !ptd_streq(stack->frames[i - 1].function->name, "_start"))
                        return i;
        return stack->n_frames;
}

/* Which evidence the stack rests on. */
static ptd_phrase stack_note(const ptd_why *why) {
        const ptd_frame_list *stack = why->stack;
        const char *source = ", rebuilt from the trace";

        if (stack->frames->from_state)
                source = stack->n_frames > 1 || stack->whole ? ", unwound from the saved state"
                                                             : ", of which one frame is known";
        else if (why->sampled)
                return ptd_phrase_format(" of its last sample, innermost first");
        else if (stack->frames[ptd_count_from_main(stack) - 1].from_state)
                source = ", from the trace and the saved state";
        if (stack->time_ns > 1)
                return ptd_phrase_format(" at %s%s, innermost first", offset_of(why, stack->time_ns).text,
                                         source);
        return ptd_phrase_format("%s, innermost first", source);
}

/* The inner frames are shown from this one on. A runtime's way of giving up can be long, and must not push
 * the program's frames off the screen. */
static size_t first_shown(size_t own, size_t count) {
        return own < count && own > RUNTIME_FRAMES + 1 ? own - RUNTIME_FRAMES + 1 : 0;
}

static bool is_omitted(size_t frame, size_t first, size_t count) {
        return (frame > 0 && frame < first) ||
               (frame >= first + INNER_FRAMES && frame + OUTER_FRAMES < count);
}

static void print_stack(ptd_why_page *p) {
        const ptd_frame_list *stack = p->why->stack;
        size_t count = ptd_count_from_main(stack), first = first_shown(ptd_why_own_frame(p->why, 0), count);
        uint64_t omitted = 0, unlisted = stack->depth;

        if (p->why->blamed && is_omitted(p->why->blamed - stack->frames, first, count))
                first = first_shown(p->why->blamed - stack->frames, count);
        ptd_why_print_heading(p, "Call stack", stack_note(p->why).text);
        PTD_FOREACH(frame, stack->frames, stack->n_frames)
                unlisted -= frame->count;
        for (size_t i = 0; i < count; i++) {
                if (is_omitted(i, first, count)) {
                        omitted += stack->frames[i].count;
                        continue;
                }
                print_omitted(p, PTD_EXCHANGE(omitted, 0));
                print_frame(p, i);
        }
        print_omitted(p, unlisted);
        if (p->file && stack->cut && count == stack->n_frames)
                fprintf(p->file, "%*s  ... and callers beyond the part of the stack that was saved\n",
                        PTD_WHY_TIME_WIDTH, "");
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

static void print_calls(ptd_why_page *p) {
        if (p->why->n_calls > 0)
                ptd_why_print_heading(p, "Last calls", " that those frames made");
        PTD_FOREACH(recent, p->why->calls, p->why->n_calls) {
                const ptd_call *call = &recent->call;
                bool own_name = !call->stub || (call->function->symbol && call->function->symbol[0] != '_');
                ptd_phrase name;

                /* The program called strlen, not __strlen_evex. */
                snprintf(name.text, sizeof(name.text), "%.*s",
                         own_name ? INT32_MAX : (int) strcspn(call->stub->name, "@"),
                         own_name ? call->function->name : call->stub->name);
                print_row(p, (row){ offset_of(p->why, call->start_ns).text, name.text,
                                    call->call_site != 0 ? ptd_context_phrase(&recent->site).text : "",
                                    call_note(recent).text, false });
        }
}

static void print_lines(ptd_why_page *p) {
        if (p->why->n_lines > 0)
                ptd_why_print_heading(p, p->why->sampled ? "Last sampled lines" : "Last lines",
                                      p->why->sampled || p->why->reached ? ""
                                                                         : " before the history breaks off");
        PTD_FOREACH(line, p->why->lines, p->why->n_lines) {
                const ptd_symbol_context *context = &line->context;
                const char *inlined = context->n_sources > 1 ? context->sources->function : NULL;

                print_row(p, (row){ offset_of(p->why, line->time_ns).text,
                                    inlined ?: context->location.function->name,
                                    ptd_context_phrase(context).text, line->text, false });
        }
}

static void print_sections(ptd_why_page *p) {
        if (p->why->frame_contexts)
                print_stack(p);
        print_calls(p);
        print_lines(p);
}

static void print_top(const ptd_why_page *p) {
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

/* A thread that mostly waits has few samples, and its waits reach further back. */
static uint64_t history_start_ns(const ptd_why *why) {
        const ptd_off_cpu *waits;

        if (!why->sampled || why->shortened ||
            ptd_analysis_off_cpu(why->analysis, why->activity.thread, &waits) == 0)
                return why->backtrace.first_ns;
        return PTD_MIN(why->backtrace.first_ns, waits->from_ns);
}

static void print_clock(const ptd_why_page *p) {
        const ptd_why *why = p->why;
        uint64_t origin_ns = ptd_why_origin_ns(why), last_ns = why->activity.last_ns;
        uint64_t until_ns = why->zero_ns != 0 ? PTD_MAX(last_ns, why->end_ns) : last_ns;
        ptd_quantity span = ptd_format_duration(until_ns - PTD_MIN(history_start_ns(why), until_ns));

        if (why->tail.count == 0) {
                fprintf(p->file, "The history has %s of this thread from before then%s%s.",
                        why->sampled ? "no sample" : "no instruction", why->tail.gap ? ": " : "",
                        PTD_ESCAPED(why->tail.gap ?: ""));
                return;
        }
        if (last_ns == 0) {
                fputs("The trace has no clock.", p->file);
                return;
        }
        fprintf(p->file, "Times count from %s, and are good to %s.",
                origin_ns == why->zero_ns ? "the event"
                : why->sampled            ? "the thread's last sample"
                                          : "the thread's last instruction",
                ptd_format_duration(why->resolution_ns).text);
        if (why->shortened)
                fprintf(p->file, "\nOnly its last %s were read; --since 0 reads all%s.", span.text,
                        why->stack->whole ? "" : ", and may find more outer frames");
        else
                fprintf(p->file, " History: %s.", span.text);
}

/* What a crash handler made of the event. */
static void print_aftermath(const ptd_why_page *p) {
        const ptd_trigger_record *trigger = p->why->trigger;
        ptd_phrase when = { "" };

        if (trigger->death.time_ns > p->why->zero_ns && p->why->zero_ns != 0)
                when = ptd_phrase_format(" at %s", offset_of(p->why, trigger->death.time_ns).text);
        if (trigger->kind != PTD_TRIGGER_CRASH)
                return;
        if (trigger->death.exited)
                fprintf(p->file, "The process exited with status %" PRIu64 "%s.\n", trigger->death.status,
                        when.text);
        else if (trigger->death.signal != 0 && when.text[0])
                fprintf(p->file, "The process died of %s%s.\n",
                        ptd_signal_phrase(trigger->death.signal).text, when.text);
}

static void print_nameless(const ptd_why_page *p) {
        PTD_FOREACH(file, p->why->nameless, p->why->n_nameless)
                fprintf(p->file, "Names are missing for %s%s%s.\n", PTD_ESCAPED((*file)->system_path),
                        (*file)->build_id ? ", build id " : "", PTD_ESCAPED((*file)->build_id ?: ""));
        if (p->why->n_nameless > 0)
                fputs("Install the debug package (PACKAGE-dbgsym on Debian), or set PTD_DEBUG_PATH or DEBUGINFOD_URLS, "
                      "and run this again.\n",
                      p->file);
}

static void print_history(const ptd_why_page *p) {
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
                fprintf(p->file, " at %s", offset_of(why, PTD_MIN(backtrace->last_gap_ns, last_ns)).text);
        fprintf(p->file, ": %s.\n", PTD_ESCAPED(backtrace->last_gap));
}

void ptd_why_print(const ptd_why *why, const ptd_why_style *style, FILE *file) {
        ptd_why_page p = { why, .style = style ? *style : (ptd_why_style){ "", "", "", "" } };

        print_sections(&p);
        p.file = file;
        print_top(&p);
        ptd_why_values_print(why->values, why->zero_ns, p.style.heading, p.style.plain, file);
        ptd_why_print_delay(&p);
        print_sections(&p);
        ptd_why_print_others(&p);
        if (why->frame_contexts)
                print_history(&p);
        print_aftermath(&p);
        print_nameless(&p);
        if (why->trigger->core_dump && !why->trigger->death.exited)
                fprintf(file, "Core dump: %s\n", PTD_ESCAPED(why->trigger->core_dump));
}
