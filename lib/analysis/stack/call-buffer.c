#include "lib/analysis/stack/call-buffer.h"

#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * PTD_MIB)
/* Keeps what is seldom needed out of the code that runs for every call. */
#define COLD __attribute__((cold, noinline))

typedef enum mark_kind {
        MARK_CALL,
        MARK_LONG_CALL,  /* its totals do not fit a mark */
        MARK_LATE_CALL,  /* it ends after the tape */
        MARK_FAR_MOMENT, /* the next mark is far from the one before */
        MARK_STRETCH,
        MARK_REVEAL,
        MARK_GAP,
        MARK_BLOCKED,
        MARK_PREEMPTED,
} mark_kind;

/* From one moment to a later one that is near. */
typedef struct distance {
        uint16_t id, time_ns, position;
} distance;

/* A call is put down when it starts, and filled in when it ends. */
typedef struct mark {
        uint32_t kind : 4, start : 4, end : 4;
        uint32_t depth : 20;
        distance after; /* the mark before */
        distance length;
        uint32_t function, stub; /* ids; no stub has 0 */
        union {
                uint64_t call_site;
                size_t index; /* into long_calls, late_calls or far_moments */
                const char *cause;
                uint64_t until_ns;
        };
} mark;

_Static_assert(PTD_STACK_MAX_FRAMES < 1 << 20, "a mark must hold any depth");

typedef struct revealed_call {
        uint64_t stretch;
        ptd_call call;
} revealed_call;

/* In place of the index of a call's mark. */
#define REVEALED SIZE_MAX

/* What each walk counts anew. */
typedef struct progress {
        ptd_moment recorded, played;
        uint64_t recorded_stretches, played_stretches;
        size_t late_calls, played_revealed;
        uint32_t depth;
        uint32_t off_tape;   /* so many of the open calls, the outermost, have no mark on the tape */
        uint32_t unrevealed; /* calls that were played early, and lie below the walk's stack */
} progress;

struct ptd_tape {
        const ptd_symbols *symbols;
        bool sampled;
        ptd_call_fn fn;
        void *userdata;

        size_t size_bytes;
        mark *marks;
        size_t n_marks;
        size_t room; /* for marks; the next two arrays take from it */
        ptd_call *long_calls;
        size_t n_long_calls;
        ptd_moment *far_moments;
        size_t n_far_moments;

        /* By depth: the index of the call's mark or, once that is off the tape, into late_calls. */
        size_t *open;
        size_t open_room;

        /* What the first walk finds for the second. */
        bool overrun, second_walk;
        ptd_call *late_calls;
        size_t n_late_calls;
        revealed_call *revealed; /* by stretch, and then innermost first */
        size_t n_revealed;

        progress at;
};

ptd_tape *ptd_tape_new(const ptd_symbols *symbols, bool sampled, size_t size_bytes) {
        ptd_tape *tape = malloc(sizeof(*tape));
        void *marks;

        if (!tape || posix_memalign(&marks, HUGE_PAGE_BYTES, size_bytes) != 0) {
                free(tape);
                return NULL;
        }
        /* Faulting small pages in takes longer than filling them. A short walk needs no huge one. */
        if (size_bytes > HUGE_PAGE_BYTES)
                madvise((char *) marks + HUGE_PAGE_BYTES, size_bytes - HUGE_PAGE_BYTES, MADV_HUGEPAGE);
        *tape = (ptd_tape){
                .symbols = symbols, .sampled = sampled, .size_bytes = size_bytes, .marks = marks
        };
        return tape;
}

void ptd_tape_free(ptd_tape *tape) {
        if (!tape)
                return;
        free(tape->marks);
        free(tape->long_calls);
        free(tape->far_moments);
        free(tape->open);
        free(tape->late_calls);
        free(tape->revealed);
        free(tape);
}

static void erase(ptd_tape *tape) {
        tape->n_marks = tape->n_long_calls = tape->n_far_moments = 0;
        tape->room = tape->size_bytes / sizeof(mark);
}

void ptd_tape_begin(ptd_tape *tape, ptd_call_fn fn, void *userdata) {
        erase(tape);
        tape->fn = fn;
        tape->userdata = userdata;
        tape->overrun = tape->second_walk = false;
        tape->n_late_calls = tape->n_revealed = 0;
        tape->at = (progress){ 0 };
}

bool ptd_tape_begin_again(ptd_tape *tape) {
        if (!tape->overrun)
                return false;
        erase(tape);
        tape->second_walk = true;
        tape->at = (progress){ 0 };
        return true;
}

static inline ptd_call_event event_at(const ptd_tape *tape, ptd_call_event_kind kind, uint32_t depth) {
        return (ptd_call_event){
                .kind = kind,
                .depth = tape->at.unrevealed + depth,
                .time_ns = tape->at.played.time_ns,
                .position = tape->at.played.position,
        };
}

static inline int play_call(const ptd_tape *tape, ptd_call *call, uint32_t depth) {
        ptd_call_event event = event_at(tape, PTD_CALL_ENTER, depth);

        call->depth = event.depth;
        event.call = call;
        return tape->fn(&event, tape->userdata);
}

/* Every field is named, since zeroing the rest would take longer than all else here. */
static inline int play_short_call(const ptd_tape *tape, const mark *m) {
        const ptd_moment *now = &tape->at.played;
        ptd_call call = {
                .function = ptd_symbols_function(tape->symbols, m->function),
                .stub = m->stub != 0 ? ptd_symbols_function(tape->symbols, m->stub) : NULL,
                .call_site = m->call_site,
                .first_id = now->id,
                .last_id = now->id + m->length.id,
                .start_ns = now->time_ns,
                .end_ns = now->time_ns + m->length.time_ns,
                .off_cpu_ns = 0,
                .instructions = tape->sampled ? 0 : m->length.position,
                .samples = tape->sampled ? m->length.position : 0,
                .depth = m->depth,
                .start = m->start,
                .end = m->end,
        };

        return play_call(tape, &call, m->depth);
}

/* Enters the calls that the stretch will reveal, outermost first. */
static int play_stretch(ptd_tape *tape) {
        size_t first = tape->at.played_revealed, end = first;
        int r = 0;

        tape->at.played_stretches++;
        while (end < tape->n_revealed && tape->revealed[end].stretch == tape->at.played_stretches)
                end++;
        tape->at.played_revealed = end;

        for (; r == 0 && end > first; tape->at.unrevealed++)
                r = play_call(tape, &tape->revealed[--end].call, 0);
        return r;
}

static int play_other(ptd_tape *tape, const mark *m) {
        ptd_call_event event;

        switch (m->kind) {
        case MARK_LONG_CALL:
                return play_call(tape, &tape->long_calls[m->index], m->depth);
        case MARK_LATE_CALL:
                return play_call(tape, &tape->late_calls[m->index], m->depth);
        case MARK_FAR_MOMENT:
                tape->at.played = tape->far_moments[m->index];
                return 0;
        case MARK_STRETCH:
                return play_stretch(tape);
        case MARK_REVEAL:
                tape->at.unrevealed--;
                return 0;
        case MARK_GAP:
                event = event_at(tape, PTD_CALL_GAP, 0);
                event.cause = m->cause;
                return tape->fn(&event, tape->userdata);
        default:
                event = event_at(tape, PTD_CALL_OFF_CPU, m->depth);
                event.until_ns = m->until_ns;
                event.preempted = m->kind == MARK_PREEMPTED;
                return tape->fn(&event, tape->userdata);
        }
}

int ptd_tape_play(ptd_tape *tape) {
        ptd_moment *now = &tape->at.played;
        int r = 0;

        for (const mark *m = tape->marks; r == 0 && m < tape->marks + tape->n_marks; m++) {
                now->id += m->after.id;
                now->time_ns += m->after.time_ns;
                now->position += m->after.position;
                r = PTD_LIKELY(m->kind == MARK_CALL) ? play_short_call(tape, m) : play_other(tape, m);
        }
        return r;
}

/* Makes room on a full tape. Both walks come here at the same steps. */
static int wind_on(ptd_tape *tape) {
        int r;

        for (; tape->at.off_tape < tape->at.depth; tape->at.off_tape++) {
                size_t *open = &tape->open[tape->at.off_tape], index = tape->at.late_calls++;

                if (!tape->second_walk && !PTD_APPEND(tape->late_calls, tape->n_late_calls))
                        return -ENOMEM;
                /* The bundle has changed under us. */
                if (index >= tape->n_late_calls)
                        return -ESTALE;
                tape->marks[*open].kind = MARK_LATE_CALL;
                tape->marks[*open].index = index;
                *open = index;
        }
        tape->overrun = true;
        r = tape->second_walk ? ptd_tape_play(tape) : 0;
        erase(tape);
        return r;
}

static void take_room(ptd_tape *tape, size_t bytes) {
        tape->room -= PTD_MIN(tape->room, (bytes + sizeof(mark) - 1) / sizeof(mark));
}

static int add_far_moment(ptd_tape *tape, const ptd_moment *now) {
        ptd_moment *added = PTD_APPEND(tape->far_moments, tape->n_far_moments);

        if (!added)
                return -ENOMEM;
        *added = tape->at.recorded = *now;
        tape->marks[tape->n_marks++] = (mark){ .kind = MARK_FAR_MOMENT, .index = tape->n_far_moments - 1 };
        take_room(tape, sizeof(*added));
        return 0;
}

static inline bool fits_distance(uint64_t id, uint64_t time_ns, uint64_t position) {
        return (id | time_ns | position) <= UINT16_MAX;
}

static inline bool is_near(const ptd_moment *from, const ptd_moment *to) {
        return fits_distance(to->id - from->id, to->time_ns - from->time_ns, to->position - from->position);
}

/* Sees to it that there is room for a mark, and that the moment is near the last one. */
COLD static int prepare_mark(ptd_tape *tape, const ptd_moment *now) {
        int r = tape->n_marks + 2 > tape->room ? wind_on(tape) : 0;

        return r != 0 || is_near(&tape->at.recorded, now) ? r : add_far_moment(tape, now);
}

/* Yields a mark of which only `after` is set. */
static inline mark *add_mark(ptd_tape *tape, const ptd_moment *now) {
        mark *m = &tape->marks[tape->n_marks++];
        ptd_moment *last = &tape->at.recorded;

        m->after = (distance){ now->id - last->id, now->time_ns - last->time_ns,
                               now->position - last->position };
        last->id += m->after.id;
        last->time_ns += m->after.time_ns;
        last->position += m->after.position;
        return m;
}

static inline int push_open(ptd_tape *tape, size_t index) {
        if (PTD_UNLIKELY(tape->at.depth == tape->open_room) && !PTD_APPEND(tape->open, tape->open_room))
                return -ENOMEM;
        tape->open[tape->at.depth++] = index;
        return 0;
}

static int record_start(ptd_tape *tape, const ptd_stack *stack, const ptd_call *call) {
        mark *m;

        if (tape->n_marks + 2 > tape->room || !is_near(&tape->at.recorded, &stack->now)) {
                int r = prepare_mark(tape, &stack->now);

                if (r != 0)
                        return r;
        }
        m = add_mark(tape, &stack->now);
        m->kind = MARK_CALL;
        m->start = call->start;
        m->end = PTD_END_OPEN;
        m->depth = call->depth;
        m->function = call->function->id;
        m->stub = call->stub ? call->stub->id : 0;
        m->call_site = call->call_site;
        return push_open(tape, tape->n_marks - 1);
}

COLD static int keep_off_tape(ptd_tape *tape, size_t index, const ptd_call *call) {
        revealed_call *added;

        if (index != REVEALED) {
                tape->late_calls[index] = *call;
                return 0;
        }
        added = PTD_APPEND(tape->revealed, tape->n_revealed);
        if (!added)
                return -ENOMEM;
        *added = (revealed_call){ tape->at.recorded_stretches, *call };
        return 0;
}

COLD static int keep_long_call(ptd_tape *tape, mark *m, const ptd_call *call) {
        ptd_call *added = PTD_APPEND(tape->long_calls, tape->n_long_calls);

        if (!added)
                return -ENOMEM;
        *added = *call;
        m->kind = MARK_LONG_CALL;
        m->index = tape->n_long_calls - 1;
        take_room(tape, sizeof(*added));
        return 0;
}

static int record_end(ptd_tape *tape, const ptd_stack *stack, const ptd_call *call) {
        uint64_t id = call->last_id - call->first_id, time_ns = call->end_ns - call->start_ns;
        uint64_t position = call->instructions + call->samples;
        size_t index = tape->open[--tape->at.depth];
        /* A call that was entered before the first tick is dated from it, and not from its mark. */
        bool redated = call->start_ns == stack->first_tick_ns && call->start_ns != 0;

        if (PTD_UNLIKELY(tape->at.depth < tape->at.off_tape)) {
                tape->at.off_tape--;
                return tape->second_walk ? 0 : keep_off_tape(tape, index, call);
        }
        if (PTD_UNLIKELY(!fits_distance(id, time_ns, position) || call->off_cpu_ns != 0 || redated))
                return keep_long_call(tape, &tape->marks[index], call);

        tape->marks[index].end = call->end;
        tape->marks[index].length = (distance){ id, time_ns, position };
        return 0;
}

COLD static int record_other(ptd_tape *tape, const ptd_stack *stack, const ptd_step *step) {
        int r = prepare_mark(tape, &stack->now);
        mark *m;

        if (r != 0)
                return r;
        m = add_mark(tape, &stack->now);
        switch (step->kind) {
        case PTD_STEP_STRETCH:
                m->kind = MARK_STRETCH;
                tape->at.recorded_stretches++;
                return 0;
        case PTD_STEP_REVEAL:
                m->kind = MARK_REVEAL;
                tape->at.off_tape = 1;
                return push_open(tape, REVEALED);
        case PTD_STEP_GAP:
                m->kind = MARK_GAP;
                m->cause = step->cause;
                return 0;
        default:
                m->kind = step->absence->preempted ? MARK_PREEMPTED : MARK_BLOCKED;
                m->depth = stack->depth;
                m->until_ns = step->absence->until_ns;
                return 0;
        }
}

int ptd_tape_record(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        if (step->kind == PTD_STEP_ENTER)
                return record_start(userdata, stack, step->call);
        if (step->kind == PTD_STEP_LEAVE)
                return record_end(userdata, stack, step->call);
        return step->kind == PTD_STEP_BREAK ? 0 : record_other(userdata, stack, step);
}
