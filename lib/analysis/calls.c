/* A call's end and a stretch's outer frames are known only later, so the thread is walked twice. The second
 * walk holds its events back for one block of steps, in which most calls end. The first notes the rest:
 * the calls that outlast their block, and those that are revealed. It also tapes its steps, so
 * that only a very long thread is decoded a second time. */
#include "lib/analysis/tape.h"
#include "lib/analysis/walk.h"

#define BLOCK_STEPS 2048

typedef struct noted_call {
        uint64_t step;  /* of its ENTER or, for a revealed call, of the stretch's start */
        uint64_t order; /* among those of one step, which are entered outermost first */
        ptd_call call;
} noted_call;

typedef struct open_call {
        uint64_t step;
        bool revealed;
        size_t held; /* the index of its ENTER, if that waits for the end; else SIZE_MAX */
} open_call;

typedef struct held_event {
        ptd_call_event event;
        ptd_call call;
} held_event;

typedef struct stream {
        uint64_t step, stretch_step;
        open_call *open;
        size_t n_open, open_room;
        noted_call *noted;
        size_t n_noted, next_noted;
        ptd_tape tape;

        uint32_t unrevealed; /* calls that were entered early and lie below the walk's stack */
        held_event *held;    /* one for each step of a block */
        size_t n_held;
        ptd_call_fn fn;
        void *userdata;
} stream;

static void stream_clear(stream *s) {
        free(s->open);
        free(s->noted);
        free(s->held);
        ptd_tape_clear(&s->tape);
}

static int push_open(stream *s, open_call call) {
        if (s->n_open == s->open_room && !PTD_APPEND(s->open, s->open_room))
                return -ENOMEM;
        s->open[s->n_open++] = call;
        return 0;
}

static int note_if_long(stream *s, const ptd_call *call) {
        const open_call *open = &s->open[--s->n_open];
        noted_call *noted;

        if (!open->revealed && open->step / BLOCK_STEPS == s->step / BLOCK_STEPS)
                return 0;
        noted = PTD_APPEND(s->noted, s->n_noted);
        if (!noted)
                return -ENOMEM;
        *noted = (noted_call){ open->step, UINT64_MAX - s->step, *call };
        noted->call.leaf = s->step == open->step + 1;
        return 0;
}

static int survey_step(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        stream *s = userdata;
        int r = 0;

        if (step->kind == PTD_STEP_BREAK)
                return 0;
        ptd_tape_record(&s->tape, stack, step);
        if (step->kind == PTD_STEP_STRETCH)
                s->stretch_step = s->step;
        else if (step->kind == PTD_STEP_ENTER)
                r = push_open(s, (open_call){ .step = s->step });
        else if (step->kind == PTD_STEP_REVEAL)
                r = push_open(s, (open_call){ .step = s->stretch_step, .revealed = true });
        else if (step->kind == PTD_STEP_LEAVE)
                r = note_if_long(s, step->call);
        s->step++;
        return r;
}

static int compare_noted(const void *left, const void *right) {
        const noted_call *a = left, *b = right;

        return a->step != b->step ? PTD_COMPARE(a->step, b->step) : PTD_COMPARE(a->order, b->order);
}

static const noted_call *take_noted(stream *s) {
        return s->next_noted < s->n_noted && s->noted[s->next_noted].step == s->step
                       ? &s->noted[s->next_noted++]
                       : NULL;
}

static held_event *hold(stream *s, const ptd_stack *stack, ptd_call_event_kind kind, uint32_t depth) {
        held_event *held = &s->held[s->n_held++];

        held->event = (ptd_call_event){
                .kind = kind,
                .depth = s->unrevealed + depth,
                .time_ns = stack->now.time_ns,
                .position = stack->now.position,
        };
        return held;
}

static void set_call(held_event *held, const ptd_call *call) {
        held->call = *call;
        held->call.depth = held->event.depth;
        held->event.call = &held->call;
}

static int release(stream *s) {
        size_t count = PTD_EXCHANGE(s->n_held, 0);

        for (size_t i = 0; i < count; i++) {
                int r = s->fn(&s->held[i].event, s->userdata);

                if (r != 0)
                        return r;
        }
        return 0;
}

/* No call is open here, so nothing that is held waits for its end. */
static int enter_revealed(stream *s, const ptd_stack *stack) {
        int r = 0;

        for (const noted_call *noted; r == 0 && (noted = take_noted(s)); s->unrevealed++) {
                set_call(hold(s, stack, PTD_CALL_ENTER, 0), &noted->call);
                r = release(s);
        }
        return r;
}

static int enter(stream *s, const ptd_stack *stack, const ptd_call *call) {
        const noted_call *noted = take_noted(s);
        held_event *held = hold(s, stack, PTD_CALL_ENTER, call->depth);

        if (noted)
                set_call(held, &noted->call);
        return push_open(s, (open_call){ .step = s->step, .held = noted ? SIZE_MAX : s->n_held - 1 });
}

static void leave(stream *s, const ptd_stack *stack, const ptd_call *call) {
        const open_call *open = &s->open[--s->n_open];
        held_event *held = hold(s, stack, PTD_CALL_LEAVE, call->depth);
        held_event *owner = open->held != SIZE_MAX ? &s->held[open->held] : held;

        set_call(owner, call);
        owner->call.leaf = !open->revealed && s->step == open->step + 1;
        held->event.call = &owner->call;
}

static int deliver_step(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        stream *s = userdata;
        ptd_call_event *event;
        int r = 0;

        switch (step->kind) {
        case PTD_STEP_BREAK:
                return 0;
        case PTD_STEP_STRETCH:
                r = enter_revealed(s, stack);
                break;
        case PTD_STEP_ENTER:
                r = enter(s, stack, step->call);
                break;
        case PTD_STEP_REVEAL:
                s->unrevealed--;
                r = push_open(s, (open_call){ .revealed = true, .held = SIZE_MAX });
                break;
        case PTD_STEP_LEAVE:
                leave(s, stack, step->call);
                break;
        case PTD_STEP_GAP:
                hold(s, stack, PTD_CALL_GAP, 0)->event.cause = step->cause;
                break;
        case PTD_STEP_OFF_CPU:
                event = &hold(s, stack, PTD_CALL_OFF_CPU, stack->depth)->event;
                event->until_ns = step->absence->until_ns;
                event->preempted = step->absence->preempted;
                break;
        }
        return r == 0 && ++s->step % BLOCK_STEPS == 0 ? release(s) : r;
}

static int play_tape(stream *s, ptd_analysis *analysis, const ptd_thread *thread, ptd_error *err) {
        PTD_AUTO(ptd_stack_clear) ptd_stack stack;
        int r = ptd_stack_init(&stack, analysis, thread, (ptd_window){ 0 }, deliver_step, s);

        if (r == 0)
                r = ptd_tape_play(&s->tape, analysis->symbols, &stack);
        return r == -ENOMEM ? ptd_error_oom(err) : r;
}

int ptd_calls_stream(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, ptd_call_fn fn,
                     void *userdata, ptd_error *err) {
        PTD_AUTO(stream_clear) stream s = { .fn = fn, .userdata = userdata };
        ptd_walk_options options = { .window = window, .fn = survey_step, .userdata = &s };
        int r = ptd_walk(analysis, thread, &options, err);

        if (r < 0 || s.step == 0)
                return r;
        PTD_SORT(s.noted, s.n_noted, compare_noted);

        s.held = reallocarray(NULL, BLOCK_STEPS, sizeof(*s.held));
        if (!s.held)
                return ptd_error_oom(err);
        s.step = 0;
        options.fn = deliver_step;
        r = s.tape.overrun ? ptd_walk(analysis, thread, &options, err)
                           : play_tape(&s, analysis, thread, err);
        return r == 0 ? release(&s) : r;
}

void ptd_call_extend(ptd_call *call, const ptd_call *tail) {
        call->last_id = tail->last_id;
        call->end_ns = tail->end_ns;
        call->off_cpu_ns += tail->off_cpu_ns;
        call->instructions += tail->instructions;
        call->end = tail->end;
}

const char *ptd_call_start_name(ptd_call_start start) {
        static const char *const names[] = {
                [PTD_START_CALL] = "call",       [PTD_START_TAIL_CALL] = "tail-call",
                [PTD_START_SIGNAL] = "signal",   [PTD_START_EARLIER] = "earlier",
                [PTD_START_RESUMED] = "resumed", [PTD_START_SAMPLED] = "sampled",
        };

        return names[start];
}

const char *ptd_call_end_name(ptd_call_end end) {
        static const char *const names[] = {
                [PTD_END_RETURN] = "return",   [PTD_END_TAIL_CALL] = "tail-call",
                [PTD_END_UNWOUND] = "unwound", [PTD_END_SUSPENDED] = "suspended",
                [PTD_END_GAP] = "gap",         [PTD_END_OPEN] = "open",
                [PTD_END_SAMPLED] = "sampled",
        };

        return names[end];
}
