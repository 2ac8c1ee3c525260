/* What each thread but the explained one was doing at the moment. */
#include "lib/analysis/stack/saved.h"
#include "lib/analysis/why/private.h"
#include "lib/base/map.h"

/* The first few threads whose stack is all in the runtime have it rebuilt from so many items. */
#define OTHER_REACH 2000000
#define MAX_LONG_READS 16

void ptd_other_thread_clear(ptd_other_thread *other) {
        ptd_frame_list_clear(&other->stack);
        free(PTD_STEAL(other->description));
}

static int read_stack(ptd_why *why, ptd_other_thread *other, const ptd_tail *tail, uint64_t from_ns,
                      ptd_error *err) {
        PTD_AUTO(ptd_backtrace_clear) ptd_backtrace backtrace = { 0 };
        ptd_thread *thread = other->activity.thread;
        int r = 0;

        if (tail->count > 0) {
                ptd_walk_options options = {
                        .from_ns = from_ns,
                        .first_id = from_ns == 0 ? tail->items[tail->count - 1].id : 0,
                        .last_id = tail->items->id,
                };

                r = ptd_backtrace_read(&backtrace, why->analysis, thread, options, err);
        }
        if (r < 0)
                return r;
        backtrace.stack = PTD_EXCHANGE(other->stack, backtrace.stack);
        ptd_tail_finish_stack(tail, why->analysis, thread, &other->stack);

        if (!ptd_activity_is_alive(&other->activity))
                return 0;
        return ptd_frame_list_use_state(&other->stack, why->analysis,
                                        ptd_tail_moment(tail, thread, why->end_ns), err);
}

static int place_other(ptd_why *why, ptd_other_thread *other, const ptd_tail *tail, unsigned *long_reads,
                       ptd_error *err) {
        ptd_activity *activity = &other->activity;
        ptd_item first = { 0 };
        int r = read_stack(why, other, tail, 0, err);

        if (r < 0 || ptd_activity_place(activity, why->analysis, &other->stack) || other->stack.whole ||
            tail->count < PTD_LOOP_EVIDENCE || activity->state == PTD_STATE_EXITED ||
            (*long_reads)++ >= MAX_LONG_READS)
                return r;

        r = ptd_tail_item_before(tail, activity->thread, OTHER_REACH, &first, err);
        r = r ?: read_stack(why, other, tail, first.time_ns ?: 1, err);
        ptd_activity_place(activity, why->analysis, &other->stack);
        return r;
}

static int add_other(ptd_why *why, ptd_thread *thread, unsigned *long_reads, ptd_error *err) {
        PTD_AUTO(ptd_tail_clear) ptd_tail tail = { 0 };
        ptd_other_thread *other = PTD_APPEND(why->others, why->n_others);
        int r;

        if (!other)
                return ptd_error_oom(err);
        r = ptd_tail_read(&tail, thread, (ptd_window){ 0, why->until_ns }, PTD_NO_ITEM, PTD_LOOP_EVIDENCE,
                          err);
        if (r < 0)
                return r;

        other->activity = ptd_activity_of(why->analysis, thread, &tail, why->end_ns);
        r = place_other(why, other, &tail, long_reads, err);
        if (r < 0)
                return r;
        other->description = ptd_activity_describe(&other->activity, why->sampled);
        return other->description ? 0 : ptd_error_oom(err);
}

/* The threads of the event's process come first. */
static int compare_others(const void *left, const void *right, void *pid) {
        const ptd_activity *a = left, *b = right;
        bool a_near = ptd_thread_pid(a->thread) == *(int64_t *) pid;

        if (a_near != (ptd_thread_pid(b->thread) == *(int64_t *) pid))
                return a_near ? -1 : 1;
        if (a->state != b->state)
                return PTD_COMPARE(a->state, b->state);
        if (a->last_ns != b->last_ns)
                return PTD_COMPARE(b->last_ns, a->last_ns);
        return PTD_COMPARE(ptd_thread_tid(a->thread), ptd_thread_tid(b->thread));
}

int ptd_why_add_others(ptd_why *why, const ptd_thread *except, ptd_error *err) {
        ptd_trace *trace = why->analysis->trace;
        int64_t pid = why->trigger->tid > 0 ? why->trigger->pid : -1;
        unsigned long_reads = 0;

        for (size_t i = 0; i < ptd_trace_thread_count(trace); i++) {
                ptd_thread *thread = ptd_trace_thread(trace, i);
                int r = thread == except ? 0 : add_other(why, thread, &long_reads, err);

                if (r < 0)
                        return r;
        }
        if (why->others)
                qsort_r(why->others, why->n_others, sizeof(*why->others), compare_others, &pid);
        return 0;
}

ptd_thread *ptd_why_take_likeliest(ptd_why *why) {
        ptd_other_thread *best = why->others;
        ptd_thread *thread;

        if (why->n_others == 0)
                return NULL;
        if (best->activity.state != PTD_STATE_SPINNING)
                PTD_FOREACH(other, why->others, why->n_others)
                        if (other->activity.last_ns > best->activity.last_ns)
                                best = other;

        thread = best->activity.thread;
        ptd_other_thread_clear(best);
        why->n_others--;
        memmove(best, best + 1, (why->others + why->n_others - best) * sizeof(*best));
        return thread;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
        return (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + (hash >> 29);
}

static bool are_alike(const ptd_other_thread *a, const ptd_other_thread *b) {
        if (a->activity.state != b->activity.state || a->stack.n_frames != b->stack.n_frames)
                return false;
        for (size_t i = 0; i < a->stack.n_frames; i++)
                if (a->stack.frames[i].function != b->stack.frames[i].function)
                        return false;
        return a->activity.context.location.link_address == b->activity.context.location.link_address;
}

int ptd_why_group_others(ptd_why *why) {
        PTD_AUTO(ptd_map_clear) ptd_map firsts = { 0 };

        PTD_FOREACH(other, why->others, why->n_others) {
                uint64_t hash = mix(other->activity.state, other->activity.context.location.link_address);
                ptd_map_entry *first;

                PTD_FOREACH(frame, other->stack.frames, other->stack.n_frames)
                        hash = mix(hash, frame->function->id);
                first = ptd_map_ensure(&firsts, hash);
                if (!first)
                        return -ENOMEM;
                if (!first->pointer || other->stack.n_frames == 0 || !are_alike(first->pointer, other))
                        first->pointer = other;
                other->first_alike = first->pointer;
                other->first_alike->n_alike++;
        }
        return 0;
}
