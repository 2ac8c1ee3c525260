#include "lib/analysis/stack/stack.h"

#include "lib/base/bisect.h"

#define INITIAL_CAPACITY 64

int ptd_stack_init(ptd_stack *stack, ptd_window window, ptd_step_fn fn, void *userdata) {
        *stack = (ptd_stack){
                .frames = calloc(INITIAL_CAPACITY, sizeof(ptd_frame)),
                .capacity = INITIAL_CAPACITY,
                .window = window,
                .muted = window.since_ns != 0,
                .fn = fn,
                .userdata = userdata,
        };
        return stack->frames ? 0 : -ENOMEM;
}

void ptd_stack_clear(ptd_stack *stack) {
        free(PTD_STEAL(stack->frames));
}

static void open_window(ptd_stack *stack) {
        stack->muted = false;
        stack->now.time_ns = stack->window.since_ns;
        if (stack->n_frames > 0)
                ptd_stack_begin_stretch(stack);

        PTD_FOREACH(frame, stack->frames, stack->n_frames) {
                if (frame->hidden)
                        continue;
                ptd_call_begin(&frame->call, &stack->now,
                               ptd_call_is_sampled(&frame->call) ? PTD_START_SAMPLED : PTD_START_EARLIER);
                ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_ENTER, .call = &frame->call });
        }
}

/* The times of instructions are interpolated and those of switches exact, so an instruction may seem to
 * lie just inside a time off the CPU. Its middle tells on which side it is. */
static bool lies_after(uint64_t time_ns, const ptd_off_cpu *interval) {
        return interval->until_ns != 0 &&
               interval->from_ns + (interval->until_ns - interval->from_ns) / 2 < time_ns;
}

bool ptd_stack_has_event(const ptd_stack *stack, uint64_t from_ns, uint64_t until_ns) {
        const ptd_window *window = &stack->window;
        size_t next = PTD_BISECT(i, 0, stack->n_off_cpu, lies_after(from_ns, &stack->off_cpu[i]));

        return (from_ns == 0 && until_ns != 0) ||
               (from_ns < window->since_ns && window->since_ns <= until_ns) ||
               (from_ns <= window->until_ns && window->until_ns < until_ns) ||
               (next < stack->n_off_cpu && lies_after(until_ns, &stack->off_cpu[next]));
}

static void pass_off_cpu(ptd_stack *stack, uint64_t time_ns, uint64_t limit_ns) {
        for (; stack->n_off_cpu > 0; stack->off_cpu++, stack->n_off_cpu--) {
                ptd_off_cpu interval = *stack->off_cpu;

                if (!lies_after(time_ns, &interval))
                        return;
                interval.from_ns = PTD_MAX(interval.from_ns, stack->now.time_ns);
                interval.until_ns = PTD_MIN(interval.until_ns, limit_ns);
                if (stack->n_frames == 0 || interval.from_ns >= interval.until_ns)
                        continue;

                stack->now.time_ns = interval.from_ns;
                ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_OFF_CPU, .interval = &interval });
                stack->now.time_ns = interval.until_ns;
                stack->now.off_cpu_ns += interval.until_ns - interval.from_ns;
        }
}

static uint64_t uneventful_until(const ptd_stack *stack) {
        uint64_t until_ns = stack->muted ? stack->window.since_ns - 1 : UINT64_MAX;

        if (stack->window.until_ns != 0)
                until_ns = PTD_MIN(until_ns, stack->window.until_ns);
        if (stack->n_off_cpu > 0)
                until_ns = PTD_MIN(until_ns, stack->off_cpu->from_ns);
        return until_ns;
}

void ptd_stack_pass_time(ptd_stack *stack, uint64_t time_ns) {
        bool ends = stack->window.until_ns != 0 && time_ns > stack->window.until_ns;
        uint64_t limit_ns = ends ? stack->window.until_ns : time_ns;

        if (stack->first_tick_ns == 0)
                stack->first_tick_ns = time_ns;
        if (stack->muted && time_ns >= stack->window.since_ns)
                open_window(stack);
        pass_off_cpu(stack, time_ns, limit_ns);
        stack->now.time_ns = PTD_MAX(stack->now.time_ns, limit_ns);
        stack->uneventful_until_ns = uneventful_until(stack);

        if (ends) {
                bool sampled = stack->n_frames > 0 && ptd_call_is_sampled(&stack->frames->call);

                ptd_stack_end_stretch(stack, sampled ? PTD_END_SAMPLED : PTD_END_OPEN);
                if (stack->result == 0)
                        stack->result = PTD_STACK_DONE;
        }
}

void ptd_stack_wait(ptd_stack *stack, const ptd_off_cpu *interval, uint64_t until_ns) {
        ptd_off_cpu closed = *interval;
        const ptd_off_cpu *end = stack->off_cpu + stack->n_off_cpu;

        ptd_stack_advance(stack, interval->from_ns);
        if (stack->result != 0 || stack->off_cpu > interval)
                return;
        closed.until_ns = until_ns;
        stack->off_cpu = &closed;
        stack->n_off_cpu = 1;
        ptd_stack_pass_time(stack, until_ns);
        stack->off_cpu = interval + 1;
        stack->n_off_cpu = end - stack->off_cpu;
        stack->uneventful_until_ns = uneventful_until(stack);
}

void ptd_stack_grow(ptd_stack *stack) {
        ptd_frame *frames = reallocarray(stack->frames, 2 * stack->capacity, sizeof(ptd_frame));

        if (frames) {
                stack->frames = frames;
                stack->capacity *= 2;
        } else {
                stack->result = -ENOMEM;
                stack->n_frames--;
        }
}

void ptd_stack_reveal(ptd_stack *stack) {
        if (stack->n_callers > 0)
                stack->n_callers =
                        *stack->callers++ == stack->frames->call.function ? stack->n_callers - 1 : 0;
        ptd_stack_show_top(stack, PTD_STEP_REVEAL, &stack->stretch_start, PTD_START_EARLIER);
}

void ptd_stack_cut(ptd_stack *stack, size_t n_frames, ptd_call_end end) {
        while (stack->n_frames > n_frames)
                ptd_stack_pop(stack, end);
}

void ptd_stack_begin_stretch(ptd_stack *stack) {
        stack->stretch_start = stack->now;
        ptd_stack_emit(stack, &(ptd_step){ .kind = PTD_STEP_STRETCH });
}

void ptd_stack_end_stretch(ptd_stack *stack, ptd_call_end end) {
        if (stack->n_frames > 0)
                ptd_stack_emit(stack, &(ptd_step){ .kind = PTD_STEP_BREAK });
        ptd_stack_cut(stack, 0, end);

        while (stack->n_callers > 0) {
                ptd_stack_push(stack)->call.function = *stack->callers;
                ptd_stack_reveal(stack);
                ptd_stack_pop(stack, end);
        }
}
