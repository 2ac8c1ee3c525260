#include "lib/analysis/why/activity.h"

#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/stack/chain.h"
#include "lib/analysis/waits/wait.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

const char *ptd_state_name(ptd_state state) {
        static const char *const names[] = {
                [PTD_STATE_SPINNING] = "spinning",   [PTD_STATE_LOOPING] = "looping",
                [PTD_STATE_RUNNING] = "running",     [PTD_STATE_PREEMPTED] = "preempted",
                [PTD_STATE_BLOCKED] = "blocked",     [PTD_STATE_SYSTEM_CALL] = "system-call",
                [PTD_STATE_CRASHED] = "crashed",     [PTD_STATE_EXITED] = "exited",
                [PTD_STATE_UNSTARTED] = "unstarted", [PTD_STATE_UNSEEN] = "unseen",
        };

        return names[state];
}

static const ptd_off_cpu *find_off_cpu(const ptd_analysis *analysis, const ptd_thread *thread,
                                       uint64_t end_ns) {
        const ptd_off_cpu *off_cpu;
        size_t count = ptd_analysis_off_cpu(analysis, thread, &off_cpu);

        while (count > 0 && off_cpu[count - 1].from_ns > end_ns)
                count--;
        if (count == 0 || (off_cpu[count - 1].until_ns != 0 && off_cpu[count - 1].until_ns <= end_ns))
                return NULL;
        return &off_cpu[count - 1];
}

static ptd_state state_of(const ptd_activity *activity, const ptd_tail *tail, const ptd_off_cpu *interval) {
        if (interval && !interval->preempted)
                return PTD_STATE_BLOCKED;
        if (activity->loop.size > 0)
                return activity->loop.spinning ? PTD_STATE_SPINNING : PTD_STATE_LOOPING;
        if (interval)
                return PTD_STATE_PREEMPTED;
        if (tail->count == 0)
                return PTD_STATE_UNSEEN;
        return tail->items->flow == PTD_FLOW_FAR_CALL ? PTD_STATE_SYSTEM_CALL : PTD_STATE_RUNNING;
}

/* The names of pipes and sockets say nothing. */
static void add_obstacle(ptd_activity *activity, const ptd_task_state *state) {
        activity->stopped = state->stopped;
        if (!state->stopped && state->waits_on && state->waits_on[0] == '/')
                activity->file = state->waits_on;
}

ptd_activity ptd_activity_of(ptd_analysis *analysis, ptd_thread *thread, const ptd_tail *tail,
                             uint64_t end_ns) {
        const ptd_off_cpu *interval = find_off_cpu(analysis, thread, end_ns);
        const ptd_pause *pause = ptd_off_cpu_index_pause_at(&analysis->off_cpu, end_ns);
        uint64_t exit_ns = ptd_thread_task(thread)->exit_ns, since_ns = 0;
        ptd_activity activity = {
                .thread = thread,
                .moment_ns = end_ns,
                .last_ns = tail->count > 0 ? tail->items->time_ns : 0,
                .loop = ptd_tail_loop(tail, analysis, thread),
                .gap = tail->gap,
        };

        if (end_ns != 0 && ptd_thread_task(thread)->start_ns > end_ns)
                return (ptd_activity){ .thread = thread, .state = PTD_STATE_UNSTARTED, .moment_ns = end_ns };

        if (exit_ns != 0 && exit_ns <= end_ns) {
                activity.state = PTD_STATE_EXITED;
        } else if (pause && !(interval && ptd_wait_state(analysis, thread, interval))) {
                /* One event may come while the rings stand still for another. */
                interval = NULL;
                activity.state = PTD_STATE_UNSEEN;
                activity.gap = pause->cause ?: "recording was paused";
        } else {
                activity.state = state_of(&activity, tail, interval);
        }
        /* It fell asleep before the oldest switch record. */
        if (activity.state == PTD_STATE_UNSEEN && !pause && ptd_thread_task(thread)->state.blocked &&
            ptd_thread_slept_until_state(analysis, thread, end_ns)) {
                activity.state = PTD_STATE_BLOCKED;
                activity.longer = true;
                activity.gap = NULL;
        }

        if (activity.state == PTD_STATE_BLOCKED && (!interval || ptd_wait_state(analysis, thread, interval)))
                add_obstacle(&activity, &ptd_thread_task(thread)->state);

        if (activity.state == PTD_STATE_EXITED)
                since_ns = exit_ns;
        else if (activity.state == PTD_STATE_SYSTEM_CALL)
                since_ns = activity.last_ns;
        else if (interval)
                since_ns = interval->from_ns;

        if (activity.state <= PTD_STATE_LOOPING)
                activity.duration_ns = activity.loop.duration_ns;
        else if (since_ns != 0 && since_ns < end_ns)
                activity.duration_ns = end_ns - since_ns;
        activity.began_earlier = interval && interval->began_earlier && since_ns == interval->from_ns;
        return activity;
}

void ptd_activity_set_state(ptd_activity *activity, ptd_state state) {
        activity->state = state;
        activity->duration_ns = 0;
        activity->longer = activity->stopped = false;
        activity->file = NULL;
        activity->loop = (ptd_loop){ 0 };
}

static ptd_symbol_context context_of(const ptd_activity *activity, ptd_analysis *analysis,
                                     const ptd_frame_list *stack, uint64_t address) {
        return ptd_symbol_context_at(analysis->symbols, ptd_thread_process(activity->thread), address,
                                     stack->time_ns ?: activity->moment_ns);
}

size_t ptd_activity_own_frame(const ptd_activity *activity, ptd_analysis *analysis,
                              const ptd_frame_list *stack, size_t first) {
        for (size_t i = first; i < stack->n_frames; i++) {
                const ptd_function *function = stack->frames[i].function;
                ptd_symbol_context context;

                /* Only _start calls that, and a stripped program has no name for it. */
                if (i > 0 && ptd_streq(stack->frames[i - 1].function->name, "__libc_start_main"))
                        continue;
                if (!ptd_function_is_runtime(function))
                        return i;
                if (function->role != PTD_ROLE_PLAIN || ptd_function_is_system(function))
                        continue;
                /* A closure is often inlined into the library's function that calls it. */
                context = context_of(activity, analysis, stack, stack->frames[i].address);
                if (context.n_sources > 1 && ptd_context_own_source(&context))
                        return i;
        }
        return stack->n_frames;
}

/* The program called strlen, which may be nameless or __strlen_evex where it runs. */
static ptd_phrase name_callee(const ptd_activity *activity, ptd_analysis *analysis,
                              const ptd_frame_list *stack, const ptd_backtrace_frame *frame) {
        const ptd_function *callee =
                frame->origin && ptd_function_is_runtime(frame->origin) ? frame->origin : frame->function;
        ptd_location target;

        ptd_symbols_locate(analysis->symbols, ptd_thread_process(activity->thread),
                           ptd_context_call_target(&activity->context),
                           stack->time_ns ?: activity->moment_ns, &target);
        if (target.function->role == PTD_ROLE_STUB && (!callee->symbol || callee->symbol[0] == '_'))
                return ptd_short_name(ptd_phrase_format("%.*s", (int) strcspn(target.function->name, "@"),
                                                        target.function->name)
                                              .text);
        return ptd_short_name(callee->name);
}

bool ptd_activity_place(ptd_activity *activity, ptd_analysis *analysis, const ptd_frame_list *stack) {
        size_t own = ptd_activity_own_frame(activity, analysis, stack, 0);

        activity->callee.text[0] = '\0';
        activity->placed_ns = stack->time_ns;
        if (own < stack->n_frames) {
                activity->context = context_of(activity, analysis, stack, stack->frames[own].address);
                if (own > 0 && stack->frames[own - 1].function->module[0] != '\0')
                        activity->callee = name_callee(activity, analysis, stack, &stack->frames[own - 1]);
        } else if (stack->n_frames > 0) {
                /* The runtime's lines would say little, and its debug info is slow to read. */
                activity->context = (ptd_symbol_context){ .address = stack->frames->address };
                ptd_symbols_locate(analysis->symbols, ptd_thread_process(activity->thread),
                                   stack->frames->address, stack->time_ns ?: activity->moment_ns,
                                   &activity->context.location);
        }
        return own < stack->n_frames;
}

ptd_phrase ptd_activity_place_phrase(const ptd_activity *activity) {
        return ptd_phrase_format("%s%s%s", activity->callee.text,
                                 activity->callee.text[0] ? ", called by " : "",
                                 ptd_context_who(&activity->context).text);
}

static void print_loop(const ptd_loop *loop, bool sampled, FILE *file) {
        const char *least = loop->longer ? "at least " : "";

        if (loop->turns == 0)
                fputs(": a loop with no way out", file);
        else if (sampled)
                fprintf(file, ": its last %s samples", ptd_format_count(loop->turns).text);
        else
                fprintf(file, ": %zu instruction%s, %s%s times", loop->size, loop->size == 1 ? "" : "s",
                        least, ptd_format_count(loop->turns).text);
        if (loop->duration_ns != 0)
                fprintf(file, " in %s", ptd_format_duration(loop->duration_ns).text);
}

static bool is_placed_earlier(const ptd_activity *activity) {
        return activity->placed_ns != 0 &&
               (activity->moment_ns == 0 || activity->placed_ns <= activity->moment_ns);
}

static void print_state(const ptd_activity *activity, bool sampled, FILE *file) {
        ptd_quantity duration = ptd_format_duration(activity->duration_ns);
        bool looping = activity->state <= PTD_STATE_LOOPING, exited = activity->state == PTD_STATE_EXITED;

        if (activity->state == PTD_STATE_UNSTARTED)
                fprintf(file, "started %s later",
                        ptd_format_duration(ptd_thread_task(activity->thread)->start_ns -
                                            activity->moment_ns)
                                .text);
        else if (activity->state == PTD_STATE_UNSEEN && activity->gap)
                fputs("has no history", file);
        else if (activity->state == PTD_STATE_UNSEEN)
                fputs(sampled ? "has no samples" : "did not run in the recorded history", file);
        else if (activity->stopped)
                fputs(PTD_STOPPED_TEXT, file);
        else
                fputs(activity->state == PTD_STATE_SYSTEM_CALL ? "in the kernel"
                                                               : ptd_state_name(activity->state),
                      file);
        if (activity->longer)
                fputs(" throughout", file);
        else if (activity->duration_ns != 0 && !looping)
                fprintf(file,
                        exited                    ? " %s earlier"
                        : activity->began_earlier ? " for at least %s"
                                                  : " for %s",
                        duration.text);
        if (activity->file)
                fprintf(file, " on %s", activity->file);
        /* A thread that exits by itself does so in the runtime. One that was killed may have been anywhere.
         */
        if (!activity->context.location.function ||
            (exited && ptd_function_is_runtime(activity->context.location.function)))
                return;

        /* A sample says where a thread ran, not where it went on to wait. */
        if (activity->placed_ns > activity->moment_ns && activity->moment_ns != 0)
                fprintf(file, "; at %s in ",
                        ptd_format_offset(activity->placed_ns, activity->moment_ns).text);
        else if (sampled && !looping && is_placed_earlier(activity))
                fputs(activity->last_ns != 0 ? "; last sampled in " : "; last seen in ", file);
        else if (exited || (!sampled && is_placed_earlier(activity)))
                fputs("; last seen in ", file);
        else
                fputs(activity->state == PTD_STATE_UNSEEN ? "; it was in " : " in ", file);
        fputs(ptd_activity_place_phrase(activity).text, file);
        if (looping)
                print_loop(&activity->loop, sampled, file);
}

char *ptd_activity_describe(const ptd_activity *activity, bool sampled) {
        char *text = NULL;
        size_t size;
        FILE *file = open_memstream(&text, &size);

        if (!file)
                return NULL;
        print_state(activity, sampled, file);
        if (activity->gap && activity->last_ns == 0 && !is_placed_earlier(activity))
                fprintf(file, " (a gap: %s)", activity->gap);
        else if (activity->gap && is_placed_earlier(activity))
                fprintf(file, " (then a gap: %s)", activity->gap);
        fclose(file);
        return text;
}
