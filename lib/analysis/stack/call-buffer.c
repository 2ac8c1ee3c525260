#include "lib/analysis/stack/call-buffer.h"

#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 * PTD_MIB)
/* Keeps what is seldom needed out of the code that runs for every call. */
#define COLD __attribute__((cold, noinline))

typedef enum entry_kind {
        ENTRY_CALL,
        ENTRY_LONG_CALL,  /* its totals do not fit an entry */
        ENTRY_LATE_CALL,  /* it ends after the buffer */
        ENTRY_FAR_MOMENT, /* the next entry is far from the one before */
        ENTRY_STRETCH,
        ENTRY_REVEAL,
        ENTRY_GAP,
        ENTRY_BLOCKED,
        ENTRY_PREEMPTED,
} entry_kind;

/* From one moment to a later one that is near. */
typedef struct distance {
        uint16_t id, time_ns, position;
} distance;

/* A call is put down when it starts, and filled in when it ends. */
typedef struct call_entry {
        uint32_t kind : 4, start : 4, end : 4;
        uint32_t incomplete : 1, depth : 19;
        distance after; /* the entry before */
        distance length;
        uint32_t function, stub; /* ids; no stub has 0 */
        union {
                uint64_t call_site;
                size_t index; /* into long_calls, late_calls or far_moments */
                const char *cause;
                uint64_t until_ns;
        };
} call_entry;

_Static_assert(PTD_STACK_MAX_FRAMES < 1 << 19, "an entry must hold any depth");

typedef struct revealed_call {
        uint64_t stretch;
        ptd_call call;
} revealed_call;

/* In place of the index of a call's entry. */
#define REVEALED SIZE_MAX

/* What each walk counts anew. */
typedef struct progress {
        ptd_moment recorded, played;
        uint64_t recorded_stretches, played_stretches;
        size_t late_calls, played_revealed;
        uint32_t depth;
        uint32_t flushed;    /* so many of the open calls, the outermost, have no entry in the buffer */
        uint32_t unrevealed; /* calls that were played early, and lie below the walk's stack */
} progress;

struct ptd_call_buffer {
        const ptd_symbols *symbols;
        ptd_call_fn fn;
        void *userdata;

        size_t size_bytes;
        call_entry *entries;
        size_t n_entries;
        size_t room; /* for entries; the next two arrays take from it */
        ptd_call *long_calls;
        size_t n_long_calls;
        ptd_moment *far_moments;
        size_t n_far_moments;

        /* By depth: the index of the call's entry or, once that is flushed, into late_calls. */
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

ptd_call_buffer *ptd_call_buffer_new(const ptd_symbols *symbols, size_t size_bytes) {
        ptd_call_buffer *buffer = malloc(sizeof(*buffer));
        void *entries;

        if (!buffer || posix_memalign(&entries, HUGE_PAGE_BYTES, size_bytes) != 0) {
                free(buffer);
                return NULL;
        }
        /* Faulting small pages in takes longer than filling them. A short walk needs no huge one. */
        if (size_bytes > HUGE_PAGE_BYTES)
                madvise((char *) entries + HUGE_PAGE_BYTES, size_bytes - HUGE_PAGE_BYTES, MADV_HUGEPAGE);
        *buffer = (ptd_call_buffer){ .symbols = symbols, .size_bytes = size_bytes, .entries = entries };
        return buffer;
}

void ptd_call_buffer_free(ptd_call_buffer *buffer) {
        if (!buffer)
                return;
        free(buffer->entries);
        free(buffer->long_calls);
        free(buffer->far_moments);
        free(buffer->open);
        free(buffer->late_calls);
        free(buffer->revealed);
        free(buffer);
}

static void erase(ptd_call_buffer *buffer) {
        buffer->n_entries = buffer->n_long_calls = buffer->n_far_moments = 0;
        buffer->room = buffer->size_bytes / sizeof(call_entry);
}

void ptd_call_buffer_begin(ptd_call_buffer *buffer, ptd_call_fn fn, void *userdata) {
        erase(buffer);
        buffer->fn = fn;
        buffer->userdata = userdata;
        buffer->overrun = buffer->second_walk = false;
        buffer->n_late_calls = buffer->n_revealed = 0;
        buffer->at = (progress){ 0 };
}

bool ptd_call_buffer_begin_again(ptd_call_buffer *buffer) {
        if (!buffer->overrun)
                return false;
        erase(buffer);
        buffer->second_walk = true;
        buffer->at = (progress){ 0 };
        return true;
}

bool ptd_call_buffer_rewind(ptd_call_buffer *buffer, ptd_call_fn fn, void *userdata) {
        buffer->fn = fn;
        buffer->userdata = userdata;
        buffer->at = (progress){ 0 };
        return ptd_call_buffer_begin_again(buffer);
}

static inline ptd_call_event event_at(const ptd_call_buffer *buffer, ptd_call_event_kind kind,
                                      uint32_t depth) {
        return (ptd_call_event){
                .kind = kind,
                .depth = buffer->at.unrevealed + depth,
                .time_ns = buffer->at.played.time_ns,
                .position = buffer->at.played.position,
        };
}

static inline int play_call(const ptd_call_buffer *buffer, ptd_call *call, uint32_t depth) {
        ptd_call_event event = event_at(buffer, PTD_CALL_ENTER, depth);

        call->depth = event.depth;
        event.call = call;
        return buffer->fn(&event, buffer->userdata);
}

/* Every field is named, since zeroing the rest would take longer than all else here. */
static inline int play_short_call(const ptd_call_buffer *buffer, const call_entry *e) {
        const ptd_moment *now = &buffer->at.played;
        ptd_call call = {
                .function = ptd_symbols_function(buffer->symbols, e->function),
                .stub = e->stub != 0 ? ptd_symbols_function(buffer->symbols, e->stub) : NULL,
                .call_site = e->call_site,
                .first_id = now->id,
                .last_id = now->id + e->length.id,
                .start_ns = now->time_ns,
                .end_ns = now->time_ns + e->length.time_ns,
                .off_cpu_ns = 0,
                .instructions = e->start == PTD_START_SAMPLED ? 0 : e->length.position,
                .samples = e->start == PTD_START_SAMPLED ? e->length.position : 0,
                .depth = e->depth,
                .start = e->start,
                .end = e->end,
                .incomplete = e->incomplete,
        };

        return play_call(buffer, &call, e->depth);
}

/* Enters the calls that the stretch will reveal, outermost first. */
static int play_stretch(ptd_call_buffer *buffer) {
        size_t first = buffer->at.played_revealed, end = first;
        int r = 0;

        buffer->at.played_stretches++;
        while (end < buffer->n_revealed && buffer->revealed[end].stretch == buffer->at.played_stretches)
                end++;
        buffer->at.played_revealed = end;

        for (; r == 0 && end > first; buffer->at.unrevealed++)
                r = play_call(buffer, &buffer->revealed[--end].call, 0);
        return r;
}

static int play_other(ptd_call_buffer *buffer, const call_entry *e) {
        ptd_call_event event;

        switch (e->kind) {
        case ENTRY_LONG_CALL:
                return play_call(buffer, &buffer->long_calls[e->index], e->depth);
        case ENTRY_LATE_CALL:
                return play_call(buffer, &buffer->late_calls[e->index], e->depth);
        case ENTRY_FAR_MOMENT:
                buffer->at.played = buffer->far_moments[e->index];
                return 0;
        case ENTRY_STRETCH:
                return play_stretch(buffer);
        case ENTRY_REVEAL:
                buffer->at.unrevealed--;
                return 0;
        case ENTRY_GAP:
                event = event_at(buffer, PTD_CALL_GAP, e->depth);
                event.cause = e->cause;
                return buffer->fn(&event, buffer->userdata);
        default:
                event = event_at(buffer, PTD_CALL_OFF_CPU, e->depth);
                event.until_ns = e->until_ns;
                event.preempted = e->kind == ENTRY_PREEMPTED;
                return buffer->fn(&event, buffer->userdata);
        }
}

int ptd_call_buffer_play(ptd_call_buffer *buffer) {
        ptd_moment *now = &buffer->at.played;
        int r = 0;

        for (const call_entry *e = buffer->entries; r == 0 && e < buffer->entries + buffer->n_entries; e++) {
                now->id += e->after.id;
                now->time_ns += e->after.time_ns;
                now->position += e->after.position;
                r = PTD_LIKELY(e->kind == ENTRY_CALL) ? play_short_call(buffer, e) : play_other(buffer, e);
        }
        return r;
}

/* Makes room in a full buffer. Both walks come here at the same steps. */
static int flush(ptd_call_buffer *buffer) {
        int r;

        for (; buffer->at.flushed < buffer->at.depth; buffer->at.flushed++) {
                size_t *open = &buffer->open[buffer->at.flushed], index = buffer->at.late_calls++;

                if (!buffer->second_walk && !PTD_APPEND(buffer->late_calls, buffer->n_late_calls))
                        return -ENOMEM;
                /* The bundle has changed under us. */
                if (index >= buffer->n_late_calls)
                        return -ESTALE;
                buffer->entries[*open].kind = ENTRY_LATE_CALL;
                buffer->entries[*open].index = index;
                *open = index;
        }
        buffer->overrun = true;
        r = buffer->second_walk ? ptd_call_buffer_play(buffer) : 0;
        erase(buffer);
        return r;
}

static void take_room(ptd_call_buffer *buffer, size_t bytes) {
        buffer->room -= PTD_MIN(buffer->room, (bytes + sizeof(call_entry) - 1) / sizeof(call_entry));
}

static int add_far_moment(ptd_call_buffer *buffer, const ptd_moment *now) {
        ptd_moment *added = PTD_APPEND(buffer->far_moments, buffer->n_far_moments);

        if (!added)
                return -ENOMEM;
        *added = buffer->at.recorded = *now;
        buffer->entries[buffer->n_entries++] =
                (call_entry){ .kind = ENTRY_FAR_MOMENT, .index = buffer->n_far_moments - 1 };
        take_room(buffer, sizeof(*added));
        return 0;
}

static inline bool fits_distance(uint64_t id, uint64_t time_ns, uint64_t position) {
        return (id | time_ns | position) <= UINT16_MAX;
}

static inline bool is_near(const ptd_moment *from, const ptd_moment *to) {
        return fits_distance(to->id - from->id, to->time_ns - from->time_ns, to->position - from->position);
}

/* Sees to it that there is room for an entry, and that the moment is near the last one. */
COLD static int prepare_entry(ptd_call_buffer *buffer, const ptd_moment *now) {
        int r = buffer->n_entries + 2 > buffer->room ? flush(buffer) : 0;

        return r != 0 || is_near(&buffer->at.recorded, now) ? r : add_far_moment(buffer, now);
}

/* Yields an entry of which only `after` is set. */
static inline call_entry *add_entry(ptd_call_buffer *buffer, const ptd_moment *now) {
        call_entry *e = &buffer->entries[buffer->n_entries++];
        ptd_moment *last = &buffer->at.recorded;

        e->after = (distance){ now->id - last->id, now->time_ns - last->time_ns,
                               now->position - last->position };
        last->id += e->after.id;
        last->time_ns += e->after.time_ns;
        last->position += e->after.position;
        return e;
}

static inline int push_open(ptd_call_buffer *buffer, size_t index) {
        if (PTD_UNLIKELY(buffer->at.depth == buffer->open_room) &&
            !PTD_APPEND(buffer->open, buffer->open_room))
                return -ENOMEM;
        buffer->open[buffer->at.depth++] = index;
        return 0;
}

static int record_start(ptd_call_buffer *buffer, const ptd_stack *stack, const ptd_call *call) {
        call_entry *e;

        if (buffer->n_entries + 2 > buffer->room || !is_near(&buffer->at.recorded, &stack->now)) {
                int r = prepare_entry(buffer, &stack->now);

                if (r != 0)
                        return r;
        }
        e = add_entry(buffer, &stack->now);
        e->kind = ENTRY_CALL;
        e->start = call->start;
        e->end = PTD_END_OPEN;
        e->depth = call->depth;
        e->function = call->function->id;
        e->stub = call->stub ? call->stub->id : 0;
        e->call_site = call->call_site;
        return push_open(buffer, buffer->n_entries - 1);
}

COLD static int keep_late_call(ptd_call_buffer *buffer, size_t index, const ptd_call *call) {
        revealed_call *added;

        if (index != REVEALED) {
                buffer->late_calls[index] = *call;
                return 0;
        }
        added = PTD_APPEND(buffer->revealed, buffer->n_revealed);
        if (!added)
                return -ENOMEM;
        *added = (revealed_call){ buffer->at.recorded_stretches, *call };
        return 0;
}

COLD static int keep_long_call(ptd_call_buffer *buffer, call_entry *e, const ptd_call *call) {
        ptd_call *added = PTD_APPEND(buffer->long_calls, buffer->n_long_calls);

        if (!added)
                return -ENOMEM;
        *added = *call;
        e->kind = ENTRY_LONG_CALL;
        e->index = buffer->n_long_calls - 1;
        take_room(buffer, sizeof(*added));
        return 0;
}

static int record_end(ptd_call_buffer *buffer, const ptd_stack *stack, const ptd_call *call) {
        uint64_t id = call->last_id - call->first_id, time_ns = call->end_ns - call->start_ns;
        uint64_t position = call->instructions + call->samples;
        size_t index = buffer->open[--buffer->at.depth];
        /* A call that was entered before the first tick is dated from it, and not from its entry. */
        bool redated = call->start_ns == stack->first_tick_ns && call->start_ns != 0;

        if (PTD_UNLIKELY(buffer->at.depth < buffer->at.flushed)) {
                buffer->at.flushed--;
                return buffer->second_walk ? 0 : keep_late_call(buffer, index, call);
        }
        if (PTD_UNLIKELY(!fits_distance(id, time_ns, position) || call->off_cpu_ns != 0 || redated))
                return keep_long_call(buffer, &buffer->entries[index], call);

        buffer->entries[index].end = call->end;
        buffer->entries[index].incomplete = call->incomplete;
        buffer->entries[index].length = (distance){ id, time_ns, position };
        return 0;
}

COLD static int record_other(ptd_call_buffer *buffer, const ptd_stack *stack, const ptd_step *step) {
        int r = prepare_entry(buffer, &stack->now);
        call_entry *e;

        if (r != 0)
                return r;
        e = add_entry(buffer, &stack->now);
        switch (step->kind) {
        case PTD_STEP_STRETCH:
                e->kind = ENTRY_STRETCH;
                buffer->at.recorded_stretches++;
                return 0;
        case PTD_STEP_REVEAL:
                e->kind = ENTRY_REVEAL;
                buffer->at.flushed = 1;
                return push_open(buffer, REVEALED);
        case PTD_STEP_GAP:
                e->kind = ENTRY_GAP;
                e->depth = stack->depth;
                e->cause = step->cause;
                return 0;
        default:
                e->kind = step->interval->preempted ? ENTRY_PREEMPTED : ENTRY_BLOCKED;
                e->depth = stack->depth;
                e->until_ns = step->interval->until_ns;
                return 0;
        }
}

int ptd_call_buffer_record(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        if (step->kind == PTD_STEP_ENTER)
                return record_start(userdata, stack, step->call);
        if (step->kind == PTD_STEP_LEAVE)
                return record_end(userdata, stack, step->call);
        return step->kind == PTD_STEP_BREAK ? 0 : record_other(userdata, stack, step);
}
