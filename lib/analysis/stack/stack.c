#include "lib/analysis/stack/stack.h"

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

static bool is_sampled(const ptd_call *call) {
        return call->start == PTD_START_SAMPLED;
}

static void start_call(ptd_call *call, const ptd_moment *at, ptd_call_start start) {
        call->first_id = at->id;
        call->start_ns = at->time_ns;
        call->instructions = at->position;
        call->off_cpu_ns = at->off_cpu_ns;
        call->start = start;
}

static void open_window(ptd_stack *stack) {
        stack->muted = false;
        stack->now.time_ns = stack->window.since_ns;
        if (stack->n_frames > 0)
                ptd_stack_begin_stretch(stack);

        PTD_FOREACH(frame, stack->frames, stack->n_frames) {
                if (frame->hidden)
                        continue;
                start_call(&frame->call, &stack->now,
                           is_sampled(&frame->call) ? PTD_START_SAMPLED : PTD_START_EARLIER);
                ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_ENTER, .call = &frame->call });
        }
}

/* The times of instructions are interpolated and those of switches exact, so an instruction may seem to
 * lie just inside a time off the CPU. Its middle tells on which side it is. */
static void pass_off_cpu(ptd_stack *stack, uint64_t time_ns, uint64_t limit_ns) {
        for (; stack->n_off_cpu > 0; stack->off_cpu++, stack->n_off_cpu--) {
                ptd_off_cpu interval = *stack->off_cpu;

                if (interval.until_ns == 0 ||
                    interval.from_ns + (interval.until_ns - interval.from_ns) / 2 >= time_ns)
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
                bool sampled = stack->n_frames > 0 && is_sampled(&stack->frames->call);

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

static void grow(ptd_stack *stack) {
        ptd_frame *frames = reallocarray(stack->frames, 2 * stack->capacity, sizeof(ptd_frame));

        if (frames) {
                stack->frames = frames;
                stack->capacity *= 2;
        } else {
                stack->result = -ENOMEM;
                stack->n_frames--;
        }
}

ptd_frame *ptd_stack_push(ptd_stack *stack) {
        ptd_frame *frame;

        if (PTD_UNLIKELY(stack->n_frames == stack->capacity))
                grow(stack);

        /* Zeroing it whole would take longer than following the call. The rest is set before it is read. */
        frame = &stack->frames[stack->n_frames++];
        frame->call.stub = frame->origin = NULL;
        frame->call.call_site = frame->return_address = frame->setjmp_return = frame->split_return = 0;
        frame->handler = frame->sigreturn = frame->retpoline = frame->unread = frame->uncounted = false;
        frame->hidden = true;
        return frame;
}

static void show_top(ptd_stack *stack, ptd_step_kind kind, const ptd_moment *at, ptd_call_start start) {
        ptd_frame *frame = ptd_stack_top(stack);

        start_call(&frame->call, at, start);
        frame->hidden = false;
        frame->call.depth = stack->depth++;
        ptd_stack_emit(stack, &(ptd_step){ kind, .call = &frame->call });
}

void ptd_stack_enter(ptd_stack *stack, ptd_call_start start) {
        show_top(stack, PTD_STEP_ENTER, &stack->now, start);
}

void ptd_stack_reveal(ptd_stack *stack) {
        if (stack->n_callers > 0)
                stack->n_callers =
                        *stack->callers++ == stack->frames->call.function ? stack->n_callers - 1 : 0;
        show_top(stack, PTD_STEP_REVEAL, &stack->stretch_start, PTD_START_EARLIER);
}

void ptd_stack_leave(ptd_stack *stack, ptd_call_end end) {
        ptd_frame *frame = ptd_stack_top(stack);
        ptd_call *call = &frame->call;
        uint64_t count = stack->now.position - call->instructions;

        call->incomplete = stack->n_frames <= stack->n_incomplete;
        if (PTD_UNLIKELY(call->incomplete))
                stack->n_incomplete = stack->n_frames - 1;
        if (frame->hidden)
                return;
        frame->hidden = true;
        stack->depth--;

        /* A call that began before the first clock tick lasts from that tick. */
        if (PTD_UNLIKELY(call->start_ns == 0))
                call->start_ns = PTD_MIN(stack->first_tick_ns, stack->now.time_ns);
        call->last_id = stack->now.id;
        call->end_ns = stack->now.time_ns;
        call->off_cpu_ns = stack->now.off_cpu_ns - call->off_cpu_ns;
        call->instructions = is_sampled(call) ? 0 : count;
        call->samples = is_sampled(call) ? count : 0;
        call->end = end;
        ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_LEAVE, .call = call });
}

void ptd_stack_pop(ptd_stack *stack, ptd_call_end end) {
        ptd_stack_leave(stack, end);
        stack->n_frames--;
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
