#include "lib/analysis/stack/backtrace.h"

#define MAX_FRAMES 256

void ptd_backtrace_clear(ptd_backtrace *backtrace) {
        free(backtrace->stack.frames);
        free(backtrace->at_stray.frames);
        *backtrace = (ptd_backtrace){ 0 };
}

void ptd_frame_list_clear(ptd_frame_list *list) {
        free(list->frames);
        *list = (ptd_frame_list){ 0 };
}

int ptd_frame_list_add(ptd_frame_list *list, ptd_backtrace_frame frame) {
        ptd_backtrace_frame *last = list->n_frames > 0 ? &list->frames[list->n_frames - 1] : NULL;

        list->depth += frame.count;
        if (list->n_frames == MAX_FRAMES)
                return 0;
        if (last && last->function == frame.function && last->address == frame.address) {
                last->count += frame.count;
                last->uncounted |= frame.uncounted;
                return 0;
        }
        last = PTD_APPEND(list->frames, list->n_frames);
        if (!last)
                return -ENOMEM;
        *last = frame;
        return 0;
}

static int add_frame(ptd_frame_list *list, const ptd_frame *frame, uint64_t address) {
        bool jumped = frame->call.start == PTD_START_TAIL_CALL && frame->origin &&
                      frame->origin->role == PTD_ROLE_PLAIN;

        return ptd_frame_list_add(list, (ptd_backtrace_frame){
                                                .function = frame->call.function,
                                                .origin = jumped ? frame->origin : NULL,
                                                .address = address,
                                                .start_ns = frame->call.start_ns,
                                                .start = frame->call.start,
                                                .count = 1,
                                                .uncounted = frame->uncounted,
                                        });
}

static int copy_stack(ptd_frame_list *list, const ptd_stack *stack) {
        uint64_t address = 0;

        list->n_frames = 0;
        for (size_t i = stack->n_frames; i > 0 && list->n_frames < MAX_FRAMES; i--) {
                const ptd_frame *frame = &stack->frames[i - 1];

                if (add_frame(list, frame, address) < 0)
                        return -ENOMEM;
                address = frame->handler ? frame->return_address : frame->call.call_site;
        }
        list->depth = stack->n_frames;
        return 0;
}

/* Any stretch may turn out to be the last. */
static int take_step(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        const ptd_stray_return *stray = &ptd_walk_follower(stack)->stray;
        ptd_backtrace *backtrace = userdata;

        if (step->kind == PTD_STEP_GAP) {
                backtrace->gaps++;
                backtrace->last_gap = step->cause;
                backtrace->last_gap_ns = PTD_MAX(stack->now.time_ns, step->later_ns);
        }
        if (step->kind != PTD_STEP_BREAK)
                return 0;

        backtrace->first_ns = PTD_MAX(stack->first_tick_ns, stack->window.since_ns);
        if (stray->at.id != backtrace->stray.at.id) {
                backtrace->stray = *stray;
                if (copy_stack(&backtrace->at_stray, stack) < 0)
                        return -ENOMEM;
        }
        return copy_stack(&backtrace->stack, stack);
}

int ptd_backtrace_read(ptd_backtrace *backtrace, ptd_analysis *analysis, ptd_thread *thread,
                       ptd_walk_options options, ptd_error *err) {
        ptd_backtrace_clear(backtrace);
        options.only_open_calls = true;
        options.fn = take_step;
        options.userdata = backtrace;

        return ptd_walk(analysis, thread, &options, err);
}
