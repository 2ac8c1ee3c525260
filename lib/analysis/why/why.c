#include "lib/analysis/why/why.h"

#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/why/private.h"
#include "lib/base/text.h"

/* Following calls costs several times as much as counting instructions, so a stack is rebuilt from at most
 * so many items. That is more than a ring of the usual size holds. */
#define STACK_REACH 80000000

void ptd_why_free(ptd_why *why) {
        if (!why)
                return;
        PTD_FOREACH(other, why->others, why->n_others)
                ptd_other_thread_clear(other);
        PTD_FOREACH(line, why->lines, why->n_lines)
                free(line->text);
        free(why->others);
        free(why->deadlock);
        ptd_delay_clear(&why->delay);
        free(why->calls);
        free(why->explanation);
        free(why->frame_contexts);
        free(why->headline);
        ptd_backtrace_clear(&why->backtrace);
        ptd_tail_clear(&why->tail);
        free(why);
}

void ptd_why_set_values(ptd_why *why, const ptd_why_values *values) {
        why->values = values;
}

static int follow_history(ptd_why *why, ptd_error *err) {
        ptd_walk_options options = { .last_id = why->tail.end_id };
        ptd_item first;
        int r = ptd_tail_item_before(&why->tail, why->activity.thread, STACK_REACH, &first, err);

        if (r < 0)
                return r;
        options.from_ns = first.time_ns;
        if (why->window.since_ns != 0 && why->window.since_ns < options.from_ns)
                options.from_ns = why->window.since_ns;
        else
                why->shortened = options.from_ns != 0;

        r = ptd_backtrace_read(&why->backtrace, why->analysis, why->activity.thread, options, err);
        ptd_tail_finish_stack(&why->tail, why->analysis, why->activity.thread, why->stack);
        if (!why->reached && why->stack->n_frames > 0)
                why->stack->time_ns = why->activity.last_ns ?: 1;
        return r;
}

static bool has_stop_address(const ptd_why *why) {
        return why->fired && why->trigger->tid > 0 && ptd_trigger_has_address(why->trigger);
}

static int use_state(ptd_why *why, ptd_error *err) {
        ptd_thread_moment at = ptd_tail_moment(&why->tail, why->activity.thread, why->end_ns);
        const ptd_task_state *state = &ptd_thread_task(at.thread)->state;
        ptd_stack_image image;

        if (has_stop_address(why) && ptd_thread_state_image(state, &why->analysis->bundle->stacks, &image) &&
            image.registers.values[PTD_REGISTER_IP] == why->trigger->address)
                at.time_ns = state->time_ns;
        /* Once it is killed, a thread runs none of its code. */
        if (why->fired && why->sampled && why->trigger->kind == PTD_TRIGGER_OOM && state->time_ns != 0)
                at.time_ns = state->time_ns;
        if (!ptd_activity_is_alive(&why->activity) && !why->fired)
                return 0;
        return ptd_frame_list_use_state(why->stack, why->analysis, at, err);
}

/* A stack from another time must not pass for that of the event, of which the trigger knows one frame. */
static int use_stop_address(ptd_why *why) {
        uint64_t address = why->trigger->address;
        const ptd_function *function = ptd_why_context(why, address, why->end_ns).location.function;
        ptd_frame_list *stack = why->stack;

        if (stack->n_frames == 0 || stack->time_ns != 0) {
                ptd_frame_list_clear(stack);
                return ptd_frame_list_add(stack, ptd_saved_frame(function, address));
        }
        /* After a system call, the call itself has the better line. */
        if (stack->frames->function == function && (!why->reached || why->tail.interrupted))
                stack->frames->address = address;
        return 0;
}

static void note_if_nameless(ptd_why *why, const ptd_location *location) {
        if (!location->file || !location->file->content.data || location->function->symbol ||
            ptd_function_is_system(location->function))
                return;
        PTD_FOREACH(known, why->nameless, why->n_nameless)
                if (*known == location->file)
                        return;
        if (why->n_nameless < PTD_WHY_NAMELESS)
                why->nameless[why->n_nameless++] = location->file;
}

/* Every stack ends in these. Their lines say nothing, and the C library's debug info is slow to read. */
static bool starts_thread(const ptd_function *function) {
        return ptd_function_is_system(function) &&
               (ptd_skip_prefix(function->name, "__libc_start_") ||
                ptd_streq(function->name, "start_thread") || ptd_streq(function->name, "clone") ||
                ptd_streq(function->name, "clone3"));
}

static ptd_symbol_context frame_context(const ptd_why *why, size_t index) {
        const ptd_backtrace_frame *frame = &why->stack->frames[index];
        uint64_t time_ns = why->stack->time_ns ?: why->end_ns;
        ptd_symbol_context context = { .address = frame->address };

        if (index == 0 || !starts_thread(frame->function))
                return ptd_why_context(why, frame->address, time_ns);
        ptd_symbols_locate(why->analysis->symbols, ptd_thread_process(why->activity.thread), frame->address,
                           time_ns, &context.location);
        return context;
}

static int read_stack(ptd_why *why, ptd_error *err) {
        int r = why->tail.count > 0 ? follow_history(why, err) : 0;
        bool smashed = r == 0 && ptd_why_stray_was_fatal(why);

        r = r ?: use_state(why, err);
        if (r < 0)
                return r;
        if (has_stop_address(why) && use_stop_address(why) < 0)
                return ptd_error_oom(err);

        /* After a smashed return, the stack that it left says more than the one it wandered into. But if the
         * thread's stack unwinds to its start, that return only switched to a coroutine. */
        if (smashed && !why->stack->whole && why->backtrace.at_stray.n_frames > 0) {
                why->stack = &why->backtrace.at_stray;
                why->stack->frames->address = why->backtrace.stray.address;
        }
        if (why->stack->n_frames == 0)
                return 0;

        why->frame_contexts = calloc(why->stack->n_frames, sizeof(ptd_symbol_context));
        if (!why->frame_contexts)
                return ptd_error_oom(err);
        for (size_t i = 0; i < why->stack->n_frames; i++) {
                why->frame_contexts[i] = frame_context(why, i);
                note_if_nameless(why, &why->frame_contexts[i].location);
        }
        return 0;
}

/* A signal without a thread must be that of the only one that was running. */
static bool is_named_by_trigger(const ptd_why *why, const ptd_thread *thread) {
        if (why->trigger->tid > 0)
                return thread == ptd_time_zero_thread(why->analysis->trace);
        if (why->trigger->signal == 0 ||
            (why->trigger->pid > 0 && why->trigger->pid != ptd_thread_pid(thread)))
                return false;
        PTD_FOREACH(other, why->others, why->n_others)
                if (other->activity.state <= PTD_STATE_RUNNING &&
                    ptd_thread_pid(other->activity.thread) == ptd_thread_pid(thread))
                        return false;
        return true;
}

static int read_tail(ptd_why *why, ptd_thread *thread, ptd_error *err) {
        ptd_window window = { why->window.since_ns, why->until_ns };
        uint64_t stop_id = PTD_NO_ITEM;
        int r = why->fired ? ptd_time_zero_id(thread, &stop_id, err) : 0;

        r = r < 0 ? r : ptd_tail_read(&why->tail, thread, window, stop_id, PTD_LOOP_EVIDENCE, err);
        why->reached = why->tail.count > 0 && !why->sampled && !why->tail.gap &&
                       (stop_id != PTD_NO_ITEM || !has_stop_address(why));
        return r;
}

int ptd_why_lengthen_tail(ptd_why *why, ptd_thread *thread, ptd_error *err) {
        if (!why->tail.cut || why->tail.count == PTD_WHY_LONG_TAIL)
                return 0;
        return ptd_tail_read(&why->tail, thread, (ptd_window){ why->window.since_ns, why->until_ns },
                             why->tail.end_id, PTD_WHY_LONG_TAIL, err);
}

/* The innermost frame will need a source line, which in the C library takes as long as following the calls.
 */
static void expect_source(const ptd_why *why, const ptd_thread *thread) {
        ptd_location location;

        if (why->tail.count == 0 || why->sampled || ptd_trace_jobs(why->analysis->trace) == 1)
                return;
        ptd_symbols_locate(why->analysis->symbols, ptd_thread_process(thread), why->tail.items->address,
                           why->tail.items->time_ns, &location);
        ptd_location_expect_source(&location);
}

static int explain_thread(ptd_why *why, ptd_thread *thread, ptd_error *err) {
        int r;

        why->fired = is_named_by_trigger(why, thread) &&
                     (why->window.until_ns == 0 || why->end_ns == why->zero_ns);
        r = read_tail(why, thread, err);
        if (r >= 0 && ptd_tail_loop(&why->tail, why->analysis, thread).longer)
                r = ptd_why_lengthen_tail(why, thread, err);
        if (r < 0)
                return r;

        expect_source(why, thread);
        why->activity = ptd_activity_of(why->analysis, thread, &why->tail, why->end_ns);
        if (ptd_why_crashed(why))
                ptd_activity_set_state(&why->activity, PTD_STATE_CRASHED);
        else if (has_stop_address(why) &&
                 (why->trigger->kind == PTD_TRIGGER_FUNCTION || why->trigger->call.returned))
                ptd_activity_set_state(&why->activity, PTD_STATE_RUNNING);

        r = read_stack(why, err);
        if (r < 0)
                return r;
        ptd_activity_place(&why->activity, why->analysis, why->stack);
        /* The last samples of a call that waited are from other calls. */
        if (why->sampled && why->fired && why->trigger->kind == PTD_TRIGGER_SLOW)
                return 0;
        return why->tail.count > 0 ? ptd_why_add_recent(why, err) : 0;
}

/* A window may also end after the event, to show what a crash handler went on to do. */
static void choose_moment(ptd_why *why) {
        uint64_t frozen_ns = why->analysis->bundle->recording.end_ns;

        why->zero_ns = ptd_time_zero_ns(why->analysis->trace);
        why->until_ns = why->window.until_ns ?: why->zero_ns;
        why->end_ns = why->until_ns ?: frozen_ns;
        if (why->window.until_ns != 0 && frozen_ns != 0 && why->end_ns > frozen_ns)
                why->until_ns = why->end_ns = why->zero_ns ?: frozen_ns;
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
        choose_moment(why);

        if (ptd_why_add_deadlock(why) < 0)
                return ptd_error_oom(err);
        thread = thread ?: ptd_time_zero_thread(analysis->trace);
        if (!thread && why->n_deadlocked > 0)
                thread = why->deadlock->thread;
        r = ptd_why_add_others(why, thread, err);
        if (r >= 0 && !thread)
                thread = ptd_why_take_likeliest(why);
        if (r >= 0 && thread)
                r = explain_thread(why, thread, err);
        if (r >= 0)
                r = ptd_why_group_others(why) < 0 ? ptd_error_oom(err) : ptd_why_add_delay(why, err);
        if (r >= 0)
                r = ptd_why_add_finding(why, err);
        if (r < 0)
                return r;

        *ret = PTD_STEAL(why);
        return 0;
}
