#include "lib/analysis/stack/saved.h"

#include "lib/analysis/history/time-zero.h"
#include "lib/analysis/stack/chain.h"
#include "lib/analysis/stack/runtime.h"
#include "lib/symbols/call-site.h"
#include "lib/symbols/unwinder.h"

/* Unlike in a ptd_frame_list, each frame has an entry. */
typedef struct plain_frames {
        ptd_backtrace_frame *frames; /* innermost first */
        size_t count;
} plain_frames;

static void plain_frames_clear(plain_frames *plain) {
        free(plain->frames);
}

static int add_plain(plain_frames *plain, const ptd_function *function, uint64_t address) {
        ptd_backtrace_frame *frame = PTD_APPEND(plain->frames, plain->count);

        if (!frame)
                return -ENOMEM;
        *frame = ptd_saved_frame(function, address);
        return 0;
}

static ptd_call_site call_before(ptd_analysis *analysis, const ptd_thread *thread, uint64_t return_address,
                                 uint64_t time_ns) {
        ptd_call_site site = { .address = return_address - 1 };

        ptd_call_site_find(analysis->symbols, ptd_thread_process(thread), return_address, time_ns, &site);
        return site;
}

/* A function of the program's that a call led to, and that has since left the stack by a tail call; or NULL.
 */
static const ptd_function *find_origin(const ptd_unwinder *caller, ptd_call_site site,
                                       const ptd_function *callee) {
        ptd_location target;

        if (site.target == 0)
                return NULL;
        ptd_symbols_locate(caller->symbols, caller->process, site.target, caller->time_ns, &target);
        return target.entry && target.function != callee && !ptd_function_is_runtime(target.function)
                       ? target.function
                       : NULL;
}

/* Returns a ptd_unwind_end. */
static int unwind(ptd_analysis *analysis, const ptd_thread *thread, const ptd_stack_image *image,
                  plain_frames *ret) {
        uint64_t time_ns = ptd_thread_task(thread)->state.time_ns;
        ptd_unwinder u;

        ptd_unwinder_begin(&u, analysis->symbols, ptd_thread_process(thread), time_ns, image);
        do {
                uint64_t address = u.registers.values[PTD_REGISTER_IP];
                ptd_call_site site = u.interrupted ? (ptd_call_site){ .address = address }
                                                   : call_before(analysis, thread, address, time_ns);
                ptd_backtrace_frame *callee = ret->count > 0 ? &ret->frames[ret->count - 1] : NULL;

                if (callee)
                        callee->origin = find_origin(&u, site, callee->function);
                if (callee && u.trampoline)
                        callee->start = PTD_START_SIGNAL;
                else if (add_plain(ret, u.location.function, site.address) < 0)
                        return -ENOMEM;
        } while (ptd_unwinder_next(&u));
        return u.end;
}

/* Follows a thread from a moment to its state, and notes which of the frames of that moment it runs in. */
typedef struct rewinding {
        ptd_analysis *analysis;
        ptd_thread_moment at;
        ptd_cursor *cursor;
        plain_frames seen;
        const ptd_function *outermost; /* at the end */
        size_t depth;                  /* likewise */
        bool begun;
} rewinding;

static void rewinding_clear(rewinding *w) {
        ptd_cursor_freep(&w->cursor);
        plain_frames_clear(&w->seen);
}

/* Returns 1 if the stack cannot be followed. */
static int take_step(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        rewinding *w = userdata;
        const ptd_item *item;

        switch (step->kind) {
        case PTD_STEP_STRETCH:
                return PTD_EXCHANGE(w->begun, true);
        case PTD_STEP_GAP:
                return 1;
        case PTD_STEP_ENTER:
                return w->seen.count > 0
                               ? 0
                               : add_plain(&w->seen, step->call->function, stack->frames->code_start);
        case PTD_STEP_REVEAL:
                if (ptd_cursor_go_to_id(w->cursor, stack->now.id) <= 0 ||
                    (item = ptd_cursor_item(w->cursor))->flow != PTD_FLOW_RETURN)
                        return 1;
                return add_plain(
                        &w->seen, step->call->function,
                        call_before(w->analysis, w->at.thread, item->target, item->time_ns).address);
        case PTD_STEP_BREAK:
                w->outermost = stack->frames->call.function;
                w->depth = stack->n_frames;
                return 0;
        default:
                return 0;
        }
}

/* Takes off the calls that began after the moment, and puts back those that have returned since. Returns 1
 * if that worked. */
static int rewind_frames(ptd_analysis *analysis, ptd_thread_moment at, uint64_t stop_id,
                         plain_frames *frames, ptd_error *err) {
        PTD_AUTO(rewinding_clear) rewinding w = { analysis, at, .depth = 0 };
        ptd_walk_options options = {
                .first_id = at.last_id, .last_id = stop_id, .fn = take_step, .userdata = &w
        };
        int r = ptd_cursor_new(at.thread, &w.cursor, err);

        if (r < 0 || ptd_cursor_go_to_id(w.cursor, at.last_id) <= 0 ||
            ptd_cursor_next(w.cursor, PTD_FORWARD) <= 0)
                return r;
        options.first_id = ptd_cursor_id(w.cursor);
        options.from_ns = ptd_cursor_item(w.cursor)->time_ns;

        r = ptd_walk(analysis, at.thread, &options, err);
        if (r != 0 || w.depth == 0)
                return r < 0 ? r : r == 0;
        if (w.depth > frames->count || frames->frames[w.depth - 1].function != w.outermost)
                return 0;

        for (size_t i = w.depth; i < frames->count; i++) {
                if (add_plain(&w.seen, NULL, 0) < 0)
                        return ptd_error_oom(err);
                w.seen.frames[w.seen.count - 1] = frames->frames[i];
        }
        w.seen = PTD_EXCHANGE(*frames, w.seen);
        return 1;
}

bool ptd_thread_slept_until_state(const ptd_analysis *analysis, const ptd_thread *thread, uint64_t time_ns) {
        const ptd_task_state *state = &ptd_thread_task(thread)->state;
        const ptd_off_cpu *off;
        size_t count = ptd_analysis_off_cpu(analysis, thread, &off);

        if (state->moved)
                return false;
        while (count > 0 && off[count - 1].from_ns > PTD_MAX(state->time_ns, time_ns))
                count--;
        /* Without any record, it has slept for as long as they reach back. */
        if (count == 0)
                return state->blocked && analysis->bundle->n_cpus > 0;
        off += count - 1;
        if (off->from_ns > PTD_MIN(time_ns, state->time_ns))
                return false;
        /* The switch records may end or pause before the state is taken. Then that must show it still
         * asleep. */
        if (off->until_ns == 0)
                return (state->time_ns <= analysis->bundle->recording.end_ns &&
                        !ptd_off_cpu_index_pause_at(&analysis->off_cpu, state->time_ns)) ||
                       (state->blocked && !off->preempted);
        /* A thread that is woken to be killed comes back to a CPU, but never leaves its system call. */
        return off->until_ns >= PTD_MAX(time_ns, state->time_ns) ||
               (off->until_ns > time_ns && !off->preempted && state->in_syscall &&
                analysis->bundle->trigger.death.time_ns <= off->until_ns + PTD_NS_PER_MSEC);
}

/* Returns 1 if the frames are now those of the moment. */
static int bring_to_moment(ptd_analysis *analysis, ptd_thread_moment at, const ptd_stack_image *image,
                           plain_frames *frames, ptd_error *err) {
        uint64_t state_ns = ptd_thread_task(at.thread)->state.time_ns, stop_id = 0;
        int r;

        if (state_ns == at.time_ns)
                return 1;
        r = at.last_id == 0 ? 0
                            : ptd_thread_find_stop(at.thread, state_ns,
                                                   image->registers.values[PTD_REGISTER_IP], &stop_id, err);
        if (r <= 0)
                return r ?: ptd_thread_slept_until_state(analysis, at.thread, at.time_ns);
        return stop_id <= at.last_id ? stop_id == at.last_id
                                     : rewind_frames(analysis, at, stop_id, frames, err);
}

/* The history has the frames' times and tail calls, so its frames stand as far as the two agree. Beyond that
 * the state counts, unless it ends there: following calls can go wrong where a program switches stacks. */
static int merge(ptd_frame_list *traced, const ptd_frame_list *saved) {
        size_t same = 0;

        while (same < traced->n_frames && same < saved->n_frames &&
               traced->frames[same].function == saved->frames[same].function) {
                ptd_backtrace_frame *frame = &traced->frames[same];
                uint64_t more = saved->frames[same].count - PTD_MIN(frame->count, saved->frames[same].count);

                frame->count += more;
                traced->depth += more;
                same++;
        }
        if (same == saved->n_frames && (same < traced->n_frames || traced->depth > saved->depth) &&
            !saved->whole)
                return 0;

        traced->n_frames = same;
        for (size_t i = same; i < saved->n_frames; i++) {
                ptd_backtrace_frame *frame = PTD_APPEND(traced->frames, traced->n_frames);

                if (!frame)
                        return -ENOMEM;
                *frame = saved->frames[i];
        }
        traced->depth = saved->depth;
        for (size_t i = 0; i < same; i++)
                traced->depth += traced->frames[i].count - saved->frames[i].count;
        traced->whole = saved->whole;
        traced->cut = saved->cut;
        return 0;
}

static uint64_t distance_ns(uint64_t a, uint64_t b) {
        return PTD_MAX(a, b) - PTD_MIN(a, b);
}

static int use_state(ptd_frame_list *stack, ptd_analysis *analysis, ptd_thread_moment at, ptd_error *err) {
        const ptd_task_state *state = &ptd_thread_task(at.thread)->state;
        PTD_AUTO(plain_frames_clear) plain_frames plain = { 0 };
        PTD_AUTO(ptd_frame_list_clear) ptd_frame_list saved = { 0 };
        ptd_stack_image image;
        int end, r;

        if (!ptd_thread_state_image(state, &analysis->bundle->stacks, &image))
                return 0;
        end = unwind(analysis, at.thread, &image, &plain);
        r = end < 0 ? ptd_error_oom(err) : bring_to_moment(analysis, at, &image, &plain, err);
        if (r < 0)
                return r;
        if (r == 0 && stack->n_frames > 0 &&
            distance_ns(stack->time_ns ?: at.time_ns, at.time_ns) <= distance_ns(state->time_ns, at.time_ns))
                return 0;

        saved = (ptd_frame_list){ .whole = end == PTD_UNWIND_WHOLE, .cut = end == PTD_UNWIND_CUT };
        PTD_FOREACH(frame, plain.frames, plain.count)
                if (ptd_frame_list_add(&saved, *frame) < 0)
                        return ptd_error_oom(err);

        if (stack->time_ns != 0)
                ptd_frame_list_clear(stack);
        stack->time_ns = r > 0 ? 0 : state->time_ns;
        return merge(stack, &saved) < 0 ? ptd_error_oom(err) : 0;
}

/* The kernel noted the stack as a long wait began, and that holds for all of the wait. */
static int use_wait(ptd_frame_list *stack, ptd_analysis *analysis, ptd_thread_moment at) {
        const ptd_off_cpu *wait = ptd_analysis_off_cpu_at(analysis, at.thread, at.time_ns);
        ptd_call_chain chain;

        if (!wait || !wait->record)
                return 0;
        ptd_chain_of_stack(analysis->symbols, ptd_thread_process(at.thread), wait->from_ns,
                           wait->record->stack, &chain);
        if (chain.count == 0)
                return 0;

        ptd_frame_list_clear(stack);
        stack->whole = chain.whole;
        PTD_FOREACH(link, chain.links, chain.count) {
                uint64_t address =
                        link == chain.links
                                ? link->address
                                : call_before(analysis, at.thread, link->address + 1, wait->from_ns).address;

                if (ptd_frame_list_add(stack, ptd_saved_frame(link->function, address)) < 0)
                        return -ENOMEM;
        }
        return 0;
}

int ptd_frame_list_use_state(ptd_frame_list *stack, ptd_analysis *analysis, ptd_thread_moment at,
                             ptd_error *err) {
        int r = use_state(stack, analysis, at, err);

        if (r < 0 || (stack->n_frames > 0 && stack->time_ns == 0))
                return r;
        return use_wait(stack, analysis, at) < 0 ? ptd_error_oom(err) : 0;
}
