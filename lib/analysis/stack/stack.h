/* A call stack that keeps time and reports each change as a step. What changes it is in walk.h.
 *
 * A stretch is a part of the history in which the stack is unbroken. Its outer frames may be older than
 * it is; each is revealed only when the stack has emptied and execution returns into it. */
#pragma once

#include "lib/analysis/stack/call.h"

/* An 8 MiB stack of the smallest frames that recursion makes is about this deep. */
#define PTD_STACK_MAX_FRAMES 262144

typedef struct ptd_frame {
        ptd_call call;           /* until it is left, its totals hold the thread's totals at its start */
        uint64_t return_address; /* 0 if unknown. For a signal handler, where the thread was interrupted. */
        uint64_t code_start, code_end; /* the part of the function that it was last seen in */
        uint64_t setjmp_return;        /* where a longjmp() to this frame lands */
        uint64_t split_return;         /* where __morestack() returns to once this frame's body has ended */
        const ptd_function *origin;    /* what ran in this frame before a jump out of it */
        bool hidden;                   /* it is no call of its own, and makes no step */
        bool handler;                  /* a signal put it here */
        bool sigreturn;                /* the handler has returned, and the way back is running */
        bool retpoline;                /* its next return is a jump */
        bool unread;                   /* it runs code that the bundle lacks */
        bool uncounted;                /* it stands for an unknown number of frames of a recursion */
} ptd_frame;

typedef enum ptd_step_kind {
        PTD_STEP_ENTER,
        PTD_STEP_LEAVE,
        PTD_STEP_BLOCK, /* calls that the top frame made since the step before; only if the walk asks */
        PTD_STEP_GAP,   /* the frames that are there outlast it; mostly there are none */
        PTD_STEP_OFF_CPU,
        PTD_STEP_STRETCH, /* one begins, with an empty stack */
        PTD_STEP_REVEAL,  /* enters a call that has been open since the stretch began */
        PTD_STEP_BREAK,   /* the stretch ends; its frames are still there, and are left next */
} ptd_step_kind;

typedef struct ptd_paired_block ptd_paired_block;

typedef struct ptd_step {
        ptd_step_kind kind;
        const ptd_call *call; /* ENTER, REVEAL; whole only at LEAVE */
        const ptd_paired_block *block;
        const char *cause;           /* GAP */
        uint64_t later_ns;           /* GAP: when it began, if the stack has not been followed that far */
        const ptd_off_cpu *interval; /* OFF_CPU */
} ptd_step;

/* The thread's running totals. */
typedef struct ptd_moment {
        uint64_t id;
        uint64_t time_ns;
        uint64_t position; /* instructions or samples */
        uint64_t off_cpu_ns;
} ptd_moment;

typedef struct ptd_stack ptd_stack;
typedef int (*ptd_step_fn)(const ptd_stack *stack, const ptd_step *step, void *userdata);

struct ptd_stack {
        ptd_frame *frames; /* outermost first */
        size_t n_frames, capacity;
        size_t n_incomplete; /* so many frames, the outermost, have outlasted a gap */
        uint32_t depth;      /* the frames that are not hidden */
        ptd_moment now, stretch_start;
        /* The functions below the frames, innermost first, if the thread's state has told them. */
        const ptd_function *const *callers;
        size_t n_callers;
        uint64_t first_tick_ns; /* the first time that was known */

        ptd_window window;
        bool muted;                 /* the window has not begun */
        const ptd_off_cpu *off_cpu; /* those still to come */
        size_t n_off_cpu;
        uint64_t uneventful_until_ns; /* no first tick, edge of the window or time off the CPU comes before
                                         then */

        ptd_step_fn fn;
        void *userdata;
        /* The first result of fn that was not 0, -ENOMEM, or PTD_STACK_DONE. No step follows it. */
        int result;
};

/* The window has ended. */
#define PTD_STACK_DONE INT32_MAX

/* The stack always has room for one frame. The caller may then give it times off the CPU. */
int ptd_stack_init(ptd_stack *stack, ptd_window window, ptd_step_fn fn, void *userdata);
void ptd_stack_clear(ptd_stack *stack);

static inline ptd_frame *ptd_stack_top(const ptd_stack *stack) {
        return &stack->frames[stack->n_frames - 1];
}

static inline void ptd_stack_emit(ptd_stack *stack, const ptd_step *step) {
        if (!stack->muted && stack->result == 0)
                stack->result = stack->fn(stack, step, stack->userdata);
}

/* Moves the clock, past the time off the CPU and the window's edges that lie before then. */
void ptd_stack_pass_time(ptd_stack *stack, uint64_t time_ns);

/* Whether moving it on from one time to another would do more than that. */
bool ptd_stack_has_event(const ptd_stack *stack, uint64_t from_ns, uint64_t until_ns);

static inline void ptd_stack_advance(ptd_stack *stack, uint64_t time_ns) {
        if (PTD_UNLIKELY(time_ns > stack->uneventful_until_ns))
                ptd_stack_pass_time(stack, time_ns);
        else
                stack->now.time_ns = PTD_MAX(stack->now.time_ns, time_ns);
}

/* Moves the clock to the end of one of the intervals that are still to come, or to a time that stands for
 * its end. */
void ptd_stack_wait(ptd_stack *stack, const ptd_off_cpu *interval, uint64_t until_ns);

/* What runs for every call is inline. */

static inline bool ptd_call_is_sampled(const ptd_call *call) {
        return call->start == PTD_START_SAMPLED;
}

static inline void ptd_call_begin(ptd_call *call, const ptd_moment *at, ptd_call_start start) {
        call->first_id = at->id;
        call->start_ns = at->time_ns;
        call->instructions = at->position;
        call->off_cpu_ns = at->off_cpu_ns;
        call->start = start;
}

void ptd_stack_grow(ptd_stack *stack);

/* Adds a hidden frame, for the caller to give a function. If memory is short, the top one is used again. */
static inline ptd_frame *ptd_stack_push(ptd_stack *stack) {
        ptd_frame *frame;

        if (PTD_UNLIKELY(stack->n_frames == stack->capacity))
                ptd_stack_grow(stack);

        /* Zeroing it whole would take longer than following the call. The rest is set before it is read. */
        frame = &stack->frames[stack->n_frames++];
        frame->call.stub = frame->origin = NULL;
        frame->call.call_site = frame->return_address = frame->setjmp_return = frame->split_return = 0;
        frame->handler = frame->sigreturn = frame->retpoline = frame->unread = frame->uncounted = false;
        frame->hidden = true;
        return frame;
}

static inline void ptd_stack_show_top(ptd_stack *stack, ptd_step_kind kind, const ptd_moment *at,
                                      ptd_call_start start) {
        ptd_frame *frame = ptd_stack_top(stack);

        ptd_call_begin(&frame->call, at, start);
        frame->hidden = false;
        frame->call.depth = stack->depth++;
        ptd_stack_emit(stack, &(ptd_step){ kind, .call = &frame->call });
}

/* Begin and end the top frame's call. Between the two it is not hidden. */
static inline void ptd_stack_enter(ptd_stack *stack, ptd_call_start start) {
        ptd_stack_show_top(stack, PTD_STEP_ENTER, &stack->now, start);
}

static inline void ptd_stack_leave(ptd_stack *stack, ptd_call_end end) {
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
        call->instructions = ptd_call_is_sampled(call) ? 0 : count;
        call->samples = ptd_call_is_sampled(call) ? count : 0;
        call->end = end;
        ptd_stack_emit(stack, &(ptd_step){ PTD_STEP_LEAVE, .call = call });
}

static inline void ptd_stack_pop(ptd_stack *stack, ptd_call_end end) {
        ptd_stack_leave(stack, end);
        stack->n_frames--;
}

/* Pops until so many frames are left. */
void ptd_stack_cut(ptd_stack *stack, size_t n_frames, ptd_call_end end);
/* ptd_stack_enter(), for the only frame, as of the stretch's start. */
void ptd_stack_reveal(ptd_stack *stack);

void ptd_stack_begin_stretch(ptd_stack *stack);
void ptd_stack_end_stretch(ptd_stack *stack, ptd_call_end end);
