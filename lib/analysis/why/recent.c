/* The last calls and source lines of the thread that is explained. Those of the runtime are left out: the
 * last thousand lines before an abort are all the C library's. */
#include "lib/analysis/why/private.h"

static ptd_recent_call *last_call(const ptd_why *why) {
        return why->n_calls > 0 ? &why->calls[why->n_calls - 1] : NULL;
}

/* Whether the program made the call that is being left, or the kernel called its handler. */
static bool is_programs_own(const ptd_stack *stack) {
        const ptd_frame *top = ptd_stack_top(stack);

        if (top->handler || stack->n_frames < 2)
                return !ptd_function_is_runtime(top->call.function);
        return !top[-1].hidden && !ptd_function_is_runtime(top[-1].call.function);
}

/* Keeps the calls that the frames on the stack made, and not what those did in turn: "handle_request, nine
 * times, then parse" says more than the last six leaves of the tree. */
static int take_call(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        const ptd_call *call = step->call;
        ptd_why *why = userdata;
        ptd_recent_call *last;

        if (step->kind != PTD_STEP_LEAVE || call->end >= PTD_END_SUSPENDED ||
            call->start >= PTD_START_EARLIER)
                return 0;
        while ((last = last_call(why)) && last->call.first_id > call->first_id)
                why->n_calls--;

        if (last && last->call.last_id <= call->first_id && ptd_call_continues(&last->call, call)) {
                ptd_call_extend(&last->call, call);
                return 0;
        }
        if (!is_programs_own(stack))
                return 0;

        last = PTD_APPEND(why->calls, why->n_calls);
        if (!last)
                return -ENOMEM;
        *last = (ptd_recent_call){ *call, .count = 1 };
        return 0;
}

static void keep_last_calls(ptd_why *why) {
        size_t kept = 0;

        PTD_FOREACH(recent, why->calls, why->n_calls) {
                ptd_recent_call *last = kept > 0 ? &why->calls[kept - 1] : NULL;

                /* What it handed over to is still running. */
                if (recent->call.end == PTD_END_TAIL_CALL)
                        continue;
                if (last && last->call.function == recent->call.function &&
                    last->call.call_site == recent->call.call_site) {
                        last->call = recent->call;
                        last->count++;
                        continue;
                }
                if (kept == PTD_WHY_CALLS)
                        memmove(why->calls, why->calls + 1, --kept * sizeof(*why->calls));
                why->calls[kept++] = *recent;
        }
        why->n_calls = kept;
}

static bool is_unbroken_since(const ptd_why *why, uint64_t time_ns) {
        const ptd_process *process = ptd_thread_process(why->activity.thread);

        return time_ns > why->window.since_ns && time_ns > why->backtrace.last_gap_ns &&
               (process->n_execs == 0 || time_ns > process->execs_ns[process->n_execs - 1]);
}

/* Where the long tail would begin. Reading all of its items takes longer than following their calls. */
static int find_first(ptd_why *why, ptd_item *ret, ptd_error *err) {
        int r = ptd_tail_item_before(&why->tail, why->activity.thread, PTD_WHY_LONG_TAIL, ret, err);

        if (r < 0 || (why->tail.cut && is_unbroken_since(why, ret->time_ns)))
                return r;
        r = ptd_why_lengthen_tail(why, why->activity.thread, err);
        if (r >= 0)
                *ret = why->tail.items[why->tail.count - 1];
        return r;
}

static int add_calls(ptd_why *why, ptd_error *err) {
        ptd_item first;
        int r = find_first(why, &first, err);

        if (r < 0)
                return r;
        r = ptd_walk(why->analysis, why->activity.thread,
                     &(ptd_walk_options){ .from_ns = first.time_ns,
                                          .first_id = first.id,
                                          .last_id = why->tail.items->id,
                                          .fn = take_call,
                                          .userdata = why },
                     err);
        keep_last_calls(why);
        PTD_FOREACH(recent, why->calls, why->n_calls)
                if (recent->call.call_site != 0)
                        recent->site = ptd_context_own(
                                ptd_why_context(why, recent->call.call_site, recent->call.start_ns));
        return r;
}

static char *line_text(const ptd_why *why, const ptd_symbol_context *context) {
        ptd_instruction instruction;
        char *text;

        if (context->n_sources == 0)
                return ptd_location_instruction(&context->location, context->address, &instruction)
                               ? strdup(instruction.text)
                               : NULL;
        text = ptd_symbols_source_text(why->analysis->symbols, context->sources);
        for (char *tab = text; tab && (tab = strchr(tab, '\t'));)
                *tab = ' ';
        return text;
}

static bool same_line(const ptd_symbol_context *a, const ptd_symbol_context *b) {
        if (a->n_sources == 0 || b->n_sources == 0)
                return a->address == b->address;
        return a->sources->line == b->sources->line && a->sources->path == b->sources->path;
}

/* Each line is listed once, at the last time it ran, so that a loop does not fill the list. */
static void add_line(ptd_why *why, uint64_t address, uint64_t time_ns) {
        ptd_symbol_context context = ptd_context_own(ptd_why_context(why, address, time_ns));

        if (context.n_sources > 0 && context.sources->line == 0)
                return;
        PTD_FOREACH(line, why->lines, why->n_lines)
                if (same_line(&line->context, &context))
                        return;
        memmove(why->lines + 1, why->lines, why->n_lines++ * sizeof(*why->lines));
        why->lines[0] = (ptd_recent_line){ context, time_ns, line_text(why, &context) };
}

static void add_lines(ptd_why *why, bool with_runtime) {
        ptd_places *places = &why->analysis->places;
        const ptd_tail *tail = &why->tail;

        /* The instruction that faulted never ran, but its line is the one to end on. */
        if (ptd_why_crashed(why) && why->reached && tail->interrupted && !why->trigger->signal_sent &&
            !ptd_function_is_runtime(ptd_places_find(places, tail->due_address)->function))
                add_line(why, tail->due_address, PTD_MAX(why->end_ns, tail->items->time_ns));

        for (size_t i = 0; i < tail->count && why->n_lines < PTD_WHY_LINES; i++) {
                const ptd_item *item = &tail->items[i];

                if (with_runtime ||
                    !ptd_function_is_runtime(ptd_places_find(places, item->address)->function))
                        add_line(why, item->address, item->time_ns);
        }
}

int ptd_why_add_recent(ptd_why *why, ptd_error *err) {
        int r;

        if (ptd_places_begin(&why->analysis->places, ptd_thread_process(why->activity.thread)) < 0)
                return ptd_error_oom(err);
        ptd_places_seek(&why->analysis->places, why->tail.items->time_ns);

        add_lines(why, false);
        if (why->n_lines < PTD_WHY_LINES && why->tail.cut) {
                r = ptd_why_lengthen_tail(why, why->activity.thread, err);
                if (r < 0)
                        return r;
                add_lines(why, false);
        }
        if (why->n_lines == 0)
                add_lines(why, true);
        return why->reached ? add_calls(why, err) : 0;
}
