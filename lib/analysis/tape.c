#include "lib/analysis/tape.h"

/* Reserved at once; only what is written takes memory. */
#define MAX_WORDS (48 * PTD_MIB / sizeof(uint64_t))
#define MAX_STEP_WORDS 8
#define DELTA_BITS 19

/* Begins each step. The moment is given as a distance from the one before or, if far, in the next words. */
typedef union header {
        struct {
                uint64_t kind : 3;
                uint64_t how : 3; /* the call's start or end, or whether the thread was preempted */
                uint64_t far : 1;
                uint64_t id : DELTA_BITS, time_ns : DELTA_BITS, position : DELTA_BITS;
        };
        uint64_t word;
} header;

typedef union callee {
        struct {
                uint32_t function;
                uint32_t stub; /* 0, which is no stub's id, if there is none */
        };
        uint64_t word;
} callee;

#define MOMENT_WORDS (sizeof(ptd_moment) / sizeof(uint64_t))

void ptd_tape_clear(ptd_tape *tape) {
        free(PTD_STEAL(tape->words));
}

static uint64_t *put_header(ptd_tape *tape, ptd_step_kind kind, unsigned how, const ptd_moment *now) {
        uint64_t id = now->id - tape->last.id, time_ns = now->time_ns - tape->last.time_ns;
        uint64_t position = now->position - tape->last.position, *out = tape->words + tape->n_words;
        bool far = (id | time_ns | position) >> DELTA_BITS || now->off_cpu_ns != tape->last.off_cpu_ns;

        *out++ = (header){ { kind, how, far, id, time_ns, position } }.word;
        tape->last = *now;
        return far ? mempcpy(out, now, sizeof(*now)) : out;
}

void ptd_tape_record(ptd_tape *tape, const ptd_stack *stack, const ptd_step *step) {
        const ptd_call *call = step->call;
        uint64_t *out;

        if (PTD_UNLIKELY(!tape->words && !tape->overrun))
                tape->words = malloc(MAX_WORDS * sizeof(uint64_t));
        if (PTD_UNLIKELY(!tape->words || tape->n_words + MAX_STEP_WORDS > MAX_WORDS)) {
                tape->overrun = true;
                ptd_tape_clear(tape);
                return;
        }

        switch (step->kind) {
        case PTD_STEP_ENTER:
        case PTD_STEP_REVEAL:
                out = put_header(tape, step->kind, call->start, &stack->now);
                *out++ = (callee){ { call->function->id, call->stub ? call->stub->id : 0 } }.word;
                *out++ = call->call_site;
                break;
        case PTD_STEP_LEAVE:
                out = put_header(tape, step->kind, call->end, &stack->now);
                break;
        case PTD_STEP_GAP:
                out = mempcpy(put_header(tape, step->kind, 0, &stack->now), &step->cause,
                              sizeof(step->cause));
                break;
        case PTD_STEP_OFF_CPU:
                out = put_header(tape, step->kind, step->absence->preempted, &stack->now);
                *out++ = step->absence->until_ns;
                break;
        default:
                out = put_header(tape, step->kind, 0, &stack->now);
        }
        tape->n_words = out - tape->words;
        tape->first_tick_ns = stack->first_tick_ns;
}

static const uint64_t *take_moment(header h, const uint64_t *in, ptd_moment *now) {
        if (h.far) {
                memcpy(now, in, sizeof(*now));
                return in + MOMENT_WORDS;
        }
        now->id += h.id;
        now->time_ns += h.time_ns;
        now->position += h.position;
        return in;
}

static const uint64_t *play_entry(header h, const uint64_t *in, const ptd_symbols *symbols,
                                  ptd_stack *stack) {
        ptd_call *call = &ptd_stack_push(stack)->call;
        callee ids = { .word = *in++ };

        call->function = ptd_symbols_function(symbols, ids.function);
        call->stub = ids.stub != 0 ? ptd_symbols_function(symbols, ids.stub) : NULL;
        call->call_site = *in++;
        if (h.kind == PTD_STEP_REVEAL)
                ptd_stack_reveal(stack);
        else
                ptd_stack_enter(stack, h.how);
        return in;
}

int ptd_tape_play(const ptd_tape *tape, const ptd_symbols *symbols, ptd_stack *stack) {
        stack->first_tick_ns = tape->first_tick_ns;

        for (const uint64_t *in = tape->words; in < tape->words + tape->n_words && stack->result == 0;) {
                header h = { .word = *in++ };
                ptd_absence absence;
                const char *cause;

                in = take_moment(h, in, &stack->now);
                if (h.kind == PTD_STEP_ENTER || h.kind == PTD_STEP_REVEAL) {
                        in = play_entry(h, in, symbols, stack);
                } else if (h.kind == PTD_STEP_LEAVE) {
                        ptd_stack_pop(stack, h.how);
                } else if (h.kind == PTD_STEP_STRETCH) {
                        ptd_stack_begin_stretch(stack);
                } else if (h.kind == PTD_STEP_GAP) {
                        memcpy(&cause, in++, sizeof(cause));
                        ptd_stack_emit(stack, (ptd_step){ PTD_STEP_GAP, .cause = cause });
                } else if (h.kind == PTD_STEP_OFF_CPU) {
                        absence = (ptd_absence){ .from_ns = stack->now.time_ns,
                                                 .until_ns = *in++,
                                                 .preempted = h.how };
                        ptd_stack_emit(stack, (ptd_step){ PTD_STEP_OFF_CPU, .absence = &absence });
                }
        }
        return stack->result;
}
