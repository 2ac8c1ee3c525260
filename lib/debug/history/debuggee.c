#include "lib/debug/history/debuggee.h"

#include "lib/analysis/history/time-zero.h"

/* Following all the calls in a full ring takes seconds, which the first backtrace need not wait for. */
#define RECENT_NS PTD_NS_PER_MSEC
#define NOT_REACHED "the history does not reach this far"

void ptd_debuggee_free(ptd_debuggee *debuggee) {
        if (!debuggee)
                return;
        PTD_FOREACH(thread, debuggee->threads, debuggee->n_threads)
                ptd_call_tree_clear(&thread->calls);
        free(debuggee->threads);
        ptd_image_clear(&debuggee->image);
        free(debuggee);
}

size_t ptd_debuggee_find_thread(const ptd_debuggee *debuggee, int64_t tid) {
        for (size_t i = 0; i < debuggee->n_threads; i++)
                if (ptd_thread_tid(debuggee->threads[i].thread) == tid)
                        return i;
        return SIZE_MAX;
}

bool ptd_neighbour_due_address(const ptd_neighbour *back, uint64_t *ret) {
        *ret = back->interrupted ? back->due_address : ptd_item_next_address(&back->instruction);
        return !back->gap && back->instruction.id != PTD_NO_ITEM && (back->interrupted || *ret != 0);
}

bool ptd_debug_thread_image(const ptd_debuggee *debuggee, size_t thread, ptd_stack_image *ret) {
        return ptd_thread_state_image(&ptd_thread_task(debuggee->threads[thread].thread)->state,
                                      &debuggee->analysis->bundle->stacks, ret) &&
               ptd_registers_know(&ret->registers, PTD_REGISTER_IP);
}

static ptd_thread *last_to_run(ptd_trace *trace, const ptd_process *process) {
        ptd_thread *last = NULL;
        uint64_t last_ns = 0;

        for (size_t i = 0; i < ptd_trace_thread_count(trace); i++) {
                ptd_thread *thread = ptd_trace_thread(trace, i);
                uint64_t time_ns = 0;

                if (process && ptd_thread_process(thread) != process)
                        continue;
                if ((ptd_thread_edge(thread, PTD_BACKWARD, &time_ns, NULL) > 0 && time_ns >= last_ns) ||
                    !last) {
                        last = thread;
                        last_ns = time_ns;
                }
        }
        return last;
}

static int add_thread(ptd_debuggee *d, ptd_thread *thread) {
        ptd_debug_thread *added = PTD_APPEND(d->threads, d->n_threads);

        if (!added)
                return -ENOMEM;
        *added = (ptd_debug_thread){ .thread = thread, .end_id = PTD_NO_ITEM };
        return 0;
}

static int add_threads(ptd_debuggee *d, ptd_thread *first) {
        int r = add_thread(d, first);

        for (size_t i = 0; r == 0 && i < ptd_trace_thread_count(d->analysis->trace); i++) {
                ptd_thread *thread = ptd_trace_thread(d->analysis->trace, i);
                uint64_t exit_ns = ptd_thread_task(thread)->exit_ns;

                if (thread != first && ptd_thread_process(thread) == d->process &&
                    (exit_ns == 0 || exit_ns > d->since_ns))
                        r = add_thread(d, thread);
        }
        return r;
}

static int find_event(ptd_debuggee *d, ptd_error *err) {
        ptd_debug_thread *t = &d->threads[0];
        ptd_neighbour after;
        ptd_item stop;
        int r = d->trigger ? ptd_time_zero_id(t->thread, &d->stop_id, err) : 0;

        if (r == 0 && d->trigger && d->trigger->signal == 0)
                r = ptd_thread_instruction_from(t->thread, d->trigger->time_ns, &d->event);
        if (r <= 0)
                return r;

        r = ptd_thread_item(t->thread, d->stop_id, &stop);
        if (r > 0)
                r = ptd_thread_neighbour(t->thread, d->stop_id, PTD_FORWARD, &after) ?: 1;
        if (r <= 0 || (after.instruction.id == PTD_NO_ITEM && !after.gap))
                return r;

        if (stop.kind == PTD_ITEM_INSTRUCTION)
                d->event = stop;
        else if (d->trigger->signal != 0 || after.gap)
                t->end_id = d->stop_id;
        else
                d->event = after.instruction;
        return 0;
}

static int find_end(ptd_debuggee *d, size_t thread) {
        ptd_debug_thread *t = &d->threads[thread];
        const ptd_trigger_record *trigger = thread == 0 ? d->trigger : NULL;
        ptd_stack_image image;
        ptd_neighbour back;
        int r = ptd_thread_neighbour(t->thread, t->end_id, PTD_BACKWARD, &back);

        if (r < 0)
                return r;
        t->last = back.instruction;
        t->end_gap = back.gap;
        t->end_known = ptd_neighbour_due_address(&back, &t->end_address);

        if (trigger && trigger->signal != 0 && ptd_trigger_has_address(trigger) &&
            d->event.id == PTD_NO_ITEM) {
                if (d->stop_id == PTD_NO_ITEM && t->last.id != PTD_NO_ITEM)
                        t->end_gap = t->end_gap ?: NOT_REACHED;
                t->end_address = trigger->address;
                t->end_known = true;
        } else if (trigger && t->end_id != PTD_NO_ITEM) {
                t->end_address = trigger->address;
                t->end_known = true;
        } else if (!t->end_known && ptd_debug_thread_image(d, thread, &image)) {
                if (t->last.id != PTD_NO_ITEM)
                        t->end_gap = t->end_gap ?: NOT_REACHED;
                t->end_address = image.registers.values[PTD_REGISTER_IP];
                t->end_known = true;
        }
        return 0;
}

int ptd_debuggee_new(ptd_analysis *analysis, ptd_thread *thread, ptd_debuggee **ret, ptd_error *err) {
        PTD_AUTO(ptd_debuggee_freep) ptd_debuggee *d = calloc(1, sizeof(*d));
        ptd_thread *fired = ptd_time_zero_thread(analysis->trace), *first = fired;
        int r;

        if (!d)
                return ptd_error_oom(err);
        if (!fired || (thread && ptd_thread_process(thread) != ptd_thread_process(fired)))
                first = last_to_run(analysis->trace, thread ? ptd_thread_process(thread) : NULL);
        if (!first)
                return ptd_error_set(err, -ESRCH, "The bundle has no threads");

        *d = (ptd_debuggee){
                .analysis = analysis,
                .process = ptd_thread_process(first),
                .trigger = first == fired ? &analysis->bundle->trigger : NULL,
                .stop_id = PTD_NO_ITEM,
                .event.id = PTD_NO_ITEM,
        };
        d->since_ns = d->process->n_execs > 0 ? d->process->execs_ns[d->process->n_execs - 1] : 0;
        if (ptd_image_init(&d->image, analysis->bundle, d->process) < 0 || add_threads(d, first) < 0)
                return ptd_error_oom(err);

        r = find_event(d, err);
        for (size_t i = 0; r >= 0 && i < d->n_threads; i++)
                r = find_end(d, i);
        if (r < 0)
                return ptd_cursor_failure(err, r);
        *ret = PTD_STEAL(d);
        return 0;
}

int ptd_debuggee_grow_calls(const ptd_debuggee *debuggee, size_t thread, uint64_t id, ptd_error *err) {
        ptd_debug_thread *t = &debuggee->threads[thread];
        uint64_t from_ns = 0, first_ns = 0;

        if (t->calls.thread && ptd_call_tree_suffices(&t->calls, PTD_MIN(id, t->end_id)))
                return 0;
        if (!t->calls.thread && t->last.id != PTD_NO_ITEM &&
            ptd_thread_edge(t->thread, PTD_FORWARD, &first_ns, NULL) > 0 &&
            first_ns + RECENT_NS < t->last.time_ns)
                from_ns = t->last.time_ns - RECENT_NS;
        ptd_call_tree_clear(&t->calls);
        return ptd_call_tree_build(&t->calls, debuggee->analysis, t->thread, from_ns, err) ?: 1;
}

static int add_saved_stack(const ptd_debuggee *d, size_t thread, ptd_error *err) {
        ptd_debug_thread *t = &d->threads[thread];
        uint64_t time_ns = ptd_thread_task(t->thread)->state.time_ns, id = PTD_NO_ITEM;
        ptd_stack_image image;
        int r;

        if (!ptd_debug_thread_image(d, thread, &image))
                return 0;
        r = ptd_thread_find_stop(t->thread, time_ns, image.registers.values[PTD_REGISTER_IP], &id, err);
        if (r < 0)
                return r;
        r = ptd_call_tree_add_image(&t->calls, &image, time_ns);
        if (r == 0 && id != PTD_NO_ITEM)
                r = ptd_call_tree_join_image(&t->calls, id);
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}

int ptd_debuggee_stack(const ptd_debuggee *debuggee, size_t thread, uint64_t id, ptd_tree_stack *ret,
                       ptd_error *err) {
        ptd_debug_thread *t = &debuggee->threads[thread];
        int r;

        while ((r = ptd_debuggee_grow_calls(debuggee, thread, id, err)) > 0)
                if ((r = add_saved_stack(debuggee, thread, err)) < 0)
                        break;
        if (r < 0)
                return r;
        if (id == PTD_NO_ITEM && (t->end_gap || t->last.id == PTD_NO_ITEM))
                r = ptd_call_tree_image_stack(&t->calls, t->end_address, ret);
        else
                r = ptd_call_tree_stack(&t->calls, PTD_MIN(id, t->end_id), ret);
        return r < 0 ? ptd_cursor_failure(err, r) : 0;
}
