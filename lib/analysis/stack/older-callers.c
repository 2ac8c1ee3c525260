#include "lib/analysis/stack/older-callers.h"

#include "lib/analysis/history/time-zero.h"
#include "lib/symbols/unwinder.h"

int ptd_older_callers_find(ptd_older_callers *callers, ptd_analysis *analysis, ptd_thread *thread,
                           ptd_error *err) {
        const ptd_task_state *state = &ptd_thread_task(thread)->state;
        ptd_stack_image image;
        ptd_unwinder u;
        int r;

        if (!ptd_thread_state_image(state, &analysis->bundle->stacks, &image))
                return 0;
        r = ptd_thread_find_stop(thread, state->time_ns, image.registers.values[PTD_REGISTER_IP],
                                 &callers->stop_id, err);
        if (r <= 0)
                return r;

        ptd_unwinder_begin(&u, analysis->symbols, ptd_thread_process(thread), state->time_ns, &image);
        do {
                if (u.trampoline)
                        continue;
                if (!PTD_APPEND(callers->functions, callers->count))
                        return ptd_error_oom(err);
                callers->functions[callers->count - 1] = u.location.function;
        } while (ptd_unwinder_next(&u));
        return 0;
}

void ptd_older_callers_clear(ptd_older_callers *callers) {
        free(callers->functions);
        *callers = (ptd_older_callers){ 0 };
}

void ptd_older_callers_give(const ptd_older_callers *callers, ptd_stack *stack) {
        if (stack->n_frames == 0 || stack->n_frames >= callers->count)
                return;
        for (size_t i = 0; i < stack->n_frames; i++)
                if (stack->frames[stack->n_frames - 1 - i].call.function != callers->functions[i])
                        return;
        stack->callers = callers->functions + stack->n_frames;
        stack->n_callers = callers->count - stack->n_frames;
}
