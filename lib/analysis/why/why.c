#include "lib/analysis/why/why.h"

#include "lib/analysis/why/private.h"

/* Enough to reach back to the program's own code from an abort deep in the C library. */
#define LONG_TAIL 100000
#define SHORT_TAIL PTD_LOOP_EVIDENCE
/* Following calls costs several times as much as counting instructions, so a stack is rebuilt from at most
 * so many items. That is more than a ring of the usual size holds. */
#define STACK_REACH 80000000
/* The same for the first few other threads whose tail is all in the runtime. */
#define OTHER_REACH 2000000
#define MAX_LONG_READS 16

void ptd_why_free(ptd_why *why) {
        if (!why)
                return;
        PTD_FOREACH(other, why->others, why->n_others)
                free(other->description);
        PTD_FOREACH(line, why->lines, why->n_lines)
                free(line->text);
        free(why->others);
        free(why->calls);
        free(why->explanation);
        free(why->frame_contexts);
        free(why->headline);
        ptd_backtrace_clear(&why->backtrace);
        ptd_tail_clear(&why->tail);
        free(why);
}

static int place_other(ptd_why *why, ptd_activity *activity, const ptd_tail *tail, unsigned *long_reads,
                       ptd_error *err) {
        PTD_AUTO(ptd_backtrace_clear) ptd_backtrace backtrace = { 0 };
        ptd_walk_options longer = { .window.until_ns = why->window.until_ns };
        ptd_walk_options recent = { .first_id = tail->items[tail->count - 1].id,
                                    .last_id = tail->items->id };
        int r;

        if (ptd_activity_place(activity, why->analysis, tail, &backtrace.stack))
                return 0;
        r = ptd_backtrace_read(&backtrace, why->analysis, activity->thread, recent, err);
        if (r < 0 || ptd_activity_place(activity, why->analysis, tail, &backtrace.stack) ||
            tail->count < SHORT_TAIL || activity->state == PTD_STATE_EXITED ||
            (*long_reads)++ >= MAX_LONG_READS)
                return r;

        r = ptd_tail_time_before(tail, activity->thread, OTHER_REACH, &longer.from_ns, err);
        if (r >= 0)
                r = ptd_backtrace_read(&backtrace, why->analysis, activity->thread, longer, err);
        if (r >= 0)
                ptd_activity_place(activity, why->analysis, tail, &backtrace.stack);
        return r;
}

static int add_other(ptd_why *why, ptd_thread *thread, unsigned *long_reads, ptd_error *err) {
        PTD_AUTO(ptd_tail_clear) ptd_tail tail = { 0 };
        ptd_other_thread *other = PTD_APPEND(why->others, why->n_others);
        int r;

        if (!other)
                return ptd_error_oom(err);
        r = ptd_tail_read(&tail, thread, (ptd_window){ 0, why->window.until_ns }, SHORT_TAIL, err);
        if (r < 0)
                return r;

        other->activity = ptd_activity_of(why->analysis, thread, &tail, why->end_ns);
        if (tail.count > 0)
                r = place_other(why, &other->activity, &tail, long_reads, err);
        if (r < 0)
                return r;
        other->description = ptd_activity_describe(&other->activity, why->sampled);
        return other->description ? 0 : ptd_error_oom(err);
}

static int compare_others(const void *left, const void *right) {
        const ptd_activity *a = left, *b = right;

        if (a->state != b->state)
                return PTD_COMPARE(a->state, b->state);
        if (a->last_ns != b->last_ns)
                return PTD_COMPARE(b->last_ns, a->last_ns);
        return PTD_COMPARE(ptd_thread_tid(a->thread), ptd_thread_tid(b->thread));
}

static int add_others(ptd_why *why, const ptd_thread *except, ptd_error *err) {
        ptd_trace *trace = why->analysis->trace;
        unsigned long_reads = 0;

        for (size_t i = 0; i < ptd_trace_thread_count(trace); i++) {
                ptd_thread *thread = ptd_trace_thread(trace, i);
                int r = thread == except ? 0 : add_other(why, thread, &long_reads, err);

                if (r < 0)
                        return r;
        }
        PTD_SORT(why->others, why->n_others, compare_others);
        return 0;
}

/* A spinning thread, or else the last one to run. */
static ptd_thread *take_likeliest(ptd_why *why) {
        ptd_other_thread *best = why->others;
        ptd_thread *thread;

        if (why->n_others == 0)
                return NULL;
        if (best->activity.state != PTD_STATE_SPINNING)
                PTD_FOREACH(other, why->others, why->n_others)
                        if (other->activity.last_ns > best->activity.last_ns)
                                best = other;

        thread = best->activity.thread;
        free(best->description);
        why->n_others--;
        memmove(best, best + 1, (why->others + why->n_others - best) * sizeof(*best));
        return thread;
}

/* The last instruction may have left the innermost function, or the next one may not have begun. */
static uint64_t innermost_address(const ptd_why *why) {
        const ptd_item *last = why->tail.items;
        uint64_t candidates[] = {
                ptd_tail_address(&why->tail),
                last->address,
                last->target,
        };

        PTD_FOREACH(address, candidates, PTD_ELEMENTS(candidates))
                if (ptd_why_context(why, *address, last->time_ns).location.function ==
                    why->stack->frames->function)
                        return *address;
        return last->address;
}

static int read_stack(ptd_why *why, ptd_error *err) {
        ptd_walk_options options = { .window.until_ns = why->window.until_ns };
        int r = ptd_tail_time_before(&why->tail, why->activity.thread, STACK_REACH, &options.from_ns, err);

        if (r < 0)
                return r;
        if (why->window.since_ns != 0 && why->window.since_ns < options.from_ns)
                options.from_ns = why->window.since_ns;
        else
                why->shortened = options.from_ns != 0;

        r = ptd_backtrace_read(&why->backtrace, why->analysis, why->activity.thread, options, err);
        if (r < 0 || why->stack->n_frames == 0)
                return r;

        /* After a smashed return, the stack that it left says more than the one it wandered into. */
        if (ptd_why_stray_was_fatal(why)) {
                why->stack = &why->backtrace.at_stray;
                why->stack->frames->address = why->backtrace.stray.address;
        } else {
                why->stack->frames->address = innermost_address(why);
        }

        why->frame_contexts = calloc(why->stack->n_frames, sizeof(ptd_symbol_context));
        if (!why->frame_contexts)
                return ptd_error_oom(err);
        for (size_t i = 0; i < why->stack->n_frames; i++)
                why->frame_contexts[i] =
                        ptd_why_context(why, why->stack->frames[i].address, why->activity.last_ns);
        return 0;
}

/* A signal without a thread must be that of the only one that was running. */
static bool is_named_by_trigger(const ptd_why *why, const ptd_thread *thread) {
        if (why->trigger->tid > 0)
                return why->trigger->tid == ptd_thread_tid(thread);
        if (why->trigger->signal == 0 ||
            (why->trigger->pid > 0 && why->trigger->pid != ptd_thread_pid(thread)))
                return false;
        PTD_FOREACH(other, why->others, why->n_others)
                if (other->activity.state <= PTD_STATE_RUNNING &&
                    ptd_thread_pid(other->activity.thread) == ptd_thread_pid(thread))
                        return false;
        return true;
}

static int explain_thread(ptd_why *why, ptd_thread *thread, ptd_error *err) {
        int r = ptd_tail_read(&why->tail, thread, why->window, LONG_TAIL, err);

        if (r < 0)
                return r;
        why->activity = ptd_activity_of(why->analysis, thread, &why->tail, why->end_ns);
        why->fired = is_named_by_trigger(why, thread) &&
                     (why->window.until_ns == 0 || why->window.until_ns >= why->trigger->time_ns);
        if (why->tail.count == 0)
                return 0;

        r = read_stack(why, err);
        if (r < 0)
                return r;
        ptd_activity_place(&why->activity, why->analysis, &why->tail, why->stack);
        return ptd_why_add_recent(why, err);
}

/* The signal that killed a command is noticed only when all its threads are gone. */
static uint64_t find_end(const ptd_analysis *analysis, ptd_window window) {
        const ptd_trigger_record *trigger = &analysis->bundle->trigger;
        uint64_t end_ns = 0;

        if (trigger->signal != 0 && trigger->tid <= 0)
                for (size_t i = 0; i < ptd_trace_thread_count(analysis->trace); i++) {
                        uint64_t last_ns = ptd_thread_last_ns(ptd_trace_thread(analysis->trace, i));

                        end_ns = PTD_MAX(end_ns, last_ns);
                }
        end_ns = end_ns ?: trigger->time_ns ?: analysis->bundle->recording.end_ns;

        return window.until_ns != 0 && (end_ns == 0 || window.until_ns < end_ns) ? window.until_ns : end_ns;
}

int ptd_why_new(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_why **ret,
                ptd_error *err) {
        PTD_AUTO(ptd_why_freep) ptd_why *why = calloc(1, sizeof(*why));
        int r;

        if (!why)
                return ptd_error_oom(err);
        why->analysis = analysis;
        why->trigger = &analysis->bundle->trigger;
        why->window = window;
        why->stack = &why->backtrace.stack;
        why->sampled = ptd_trace_is_sampled(analysis->trace);
        why->resolution_ns = ptd_clock_resolution_ns(analysis);
        why->end_ns = find_end(analysis, window);

        if (!thread && why->trigger->tid > 0)
                thread = ptd_trace_find_thread(analysis->trace, why->trigger->tid);
        r = add_others(why, thread, err);
        if (r >= 0 && !thread)
                thread = take_likeliest(why);
        if (r >= 0 && thread)
                r = explain_thread(why, thread, err);
        if (r >= 0)
                r = ptd_why_add_finding(why, err);
        if (r < 0)
                return r;

        *ret = PTD_STEAL(why);
        return 0;
}
