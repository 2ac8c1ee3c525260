#include "lib/analysis/why/activity.h"

#include "lib/base/text.h"
#include "lib/base/units.h"

const char *ptd_state_name(ptd_state state) {
        static const char *const names[] = {
                [PTD_STATE_SPINNING] = "spinning", [PTD_STATE_LOOPING] = "looping",
                [PTD_STATE_RUNNING] = "running",   [PTD_STATE_PREEMPTED] = "preempted",
                [PTD_STATE_BLOCKED] = "blocked",   [PTD_STATE_SYSTEM_CALL] = "system-call",
                [PTD_STATE_EXITED] = "exited",     [PTD_STATE_UNSEEN] = "unseen",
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

ptd_activity ptd_activity_of(ptd_analysis *analysis, ptd_thread *thread, const ptd_tail *tail,
                             uint64_t end_ns) {
        const ptd_off_cpu *interval = find_off_cpu(analysis, thread, end_ns);
        uint64_t exit_ns = ptd_thread_task(thread)->exit_ns, since_ns = 0;
        ptd_activity activity = {
                .thread = thread,
                .last_ns = tail->count > 0 ? tail->items->time_ns : 0,
                .loop = ptd_tail_loop(tail, analysis, thread),
                .gap = tail->gap,
        };

        activity.state =
                exit_ns != 0 && exit_ns <= end_ns ? PTD_STATE_EXITED : state_of(&activity, tail, interval);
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
        return activity;
}

bool ptd_activity_place(ptd_activity *activity, ptd_analysis *analysis, const ptd_tail *tail,
                        const ptd_frame_list *stack) {
        const ptd_process *process = ptd_thread_process(activity->thread);
        uint64_t address = ptd_tail_address(tail);
        ptd_location location;
        bool own;

        ptd_symbols_locate(analysis->symbols, process, address, activity->last_ns, &location);
        own = !ptd_function_is_runtime(location.function);
        activity->callee = NULL;

        for (size_t i = 1; !own && i < stack->n_frames; i++) {
                const ptd_backtrace_frame *frame = &stack->frames[i];

                own = !ptd_function_is_runtime(frame->function);
                if (own) {
                        activity->callee = frame[-1].origin && ptd_function_is_runtime(frame[-1].origin)
                                                   ? frame[-1].origin
                                                   : frame[-1].function;
                        address = frame->address;
                }
        }
        /* The runtime's lines would say little, and its debug info is slow to read. */
        activity->context =
                own ? ptd_symbol_context_at(analysis->symbols, process, address, activity->last_ns)
                    : (ptd_symbol_context){ address, location, NULL, 0 };
        return own;
}

static void print_place(const ptd_activity *activity, FILE *file) {
        if (activity->callee)
                fprintf(file, "%s, called by ", activity->callee->name);
        fprintf(file, "%s at %s", activity->context.location.function->name,
                ptd_context_phrase(&activity->context).text);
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

static void print_state(const ptd_activity *activity, bool sampled, FILE *file) {
        ptd_quantity duration = ptd_format_duration(activity->duration_ns);
        bool looping = activity->state <= PTD_STATE_LOOPING, exited = activity->state == PTD_STATE_EXITED;

        if (activity->state == PTD_STATE_UNSEEN) {
                fputs(sampled ? "has no samples" : "did not run in the recorded history", file);
                return;
        }
        fputs(activity->state == PTD_STATE_SYSTEM_CALL ? "in the kernel" : ptd_state_name(activity->state),
              file);
        if (activity->duration_ns != 0 && !looping)
                fprintf(file, exited ? " %s before the end" : " for %s", duration.text);
        /* A thread that exits by itself does so in the runtime. One that was killed may have been anywhere.
         */
        if (!activity->context.location.function ||
            (exited && ptd_function_is_runtime(activity->context.location.function)))
                return;

        /* A sample says where a thread ran, not where it went on to wait. */
        if (sampled && !looping)
                fputs("; last sampled in ", file);
        else
                fputs(activity->gap || exited ? "; last seen in " : " in ", file);
        print_place(activity, file);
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
        if (activity->gap)
                fprintf(file, " (then a gap: %s)", activity->gap);
        fclose(file);
        return text;
}
