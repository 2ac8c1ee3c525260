#include "lib/analysis/stack/call-buffer.h"

#include "lib/analysis/stack/paired-block.h"
#include "lib/base/pages.h"
#include "lib/decode/timeline/layout.h"

/* A short walk needs no huge page. */
#define SMALL_PAGES_BYTES (2 * PTD_MIB)
/* The second walk is played in pieces so small that the jobs have enough to decode meanwhile. Each piece
 * makes calls late, so once there are this many, it is played only when the buffer is full. */
#define PIECE_BYTES (128 * PTD_KIB)
#define PIECES_LIMIT_LATE_CALLS 65536
/* From so much on, the first walk's size is extrapolated. */
#define SAMPLE_BYTES (4 * PTD_MIB)

/* A call is put down when it starts, and filled in when it ends. */
typedef struct held_step {
        uint8_t kind; /* ptd_step_kind */
        bool preempted;
        uint32_t depth;
        uint64_t time_ns, position;
        union {
                ptd_call call;
                ptd_call_block block; /* its calls follow the entry */
                const char *cause;
                uint64_t until_ns;
        };
} held_step;

typedef struct unended_call {
        uint64_t number; /* of its step, or REVEALED */
        size_t place;    /* the offset of its entry */
        size_t late;     /* once the first walk has flushed it, an index into late_calls */
} unended_call;

#define REVEALED UINT64_MAX

typedef struct kept_call {
        uint64_t number; /* of a late call's step, or a revealed call's stretch */
        ptd_call call;
} kept_call;

/* What each walk counts anew. */
typedef struct progress {
        /* The steps so far that make an entry, and the calls in blocks. Unlike the bytes that they take,
         * this is the same in both walks. */
        uint64_t number;
        uint64_t recorded_stretches, played_stretches;
        size_t flushes, late_calls, played_revealed;
        size_t flushed_bytes; /* by the first walk */
        size_t first_chunk;   /* that has an entry */
        uint32_t depth;
        uint32_t flushed;    /* so many of the open calls, the outermost, began before a flush */
        uint32_t unrevealed; /* calls that were played early, and lie below the walk's stack */
} progress;

struct ptd_call_buffer {
        ptd_call_fn fn;
        void *userdata;

        uint8_t *entries;
        size_t used_bytes, size_bytes, capacity_bytes;
        unended_call *open; /* by depth */
        size_t open_room;

        /* What the first walk finds for the second. */
        bool outrun, second_walk;
        uint64_t *flushes; /* the number of the step that comes after each */
        size_t n_flushes;
        kept_call *late_calls; /* that are open at a flush */
        size_t n_late_calls;
        kept_call *revealed; /* by stretch, and then innermost first */
        size_t n_revealed;

        progress at;
};

ptd_call_buffer *ptd_call_buffer_new(size_t size_bytes) {
        ptd_call_buffer *buffer = malloc(sizeof(*buffer));
        /* The second walk may make other blocks, and so take a little more room. */
        size_t capacity_bytes = size_bytes + size_bytes / 2;
        void *entries = buffer ? ptd_pages_new(capacity_bytes, SMALL_PAGES_BYTES) : NULL;

        if (!entries) {
                free(buffer);
                return NULL;
        }
        *buffer = (ptd_call_buffer){ .entries = entries,
                                     .size_bytes = size_bytes,
                                     .capacity_bytes = capacity_bytes };
        return buffer;
}

void ptd_call_buffer_free(ptd_call_buffer *buffer) {
        if (!buffer)
                return;
        ptd_pages_free(buffer->entries);
        free(buffer->open);
        free(buffer->flushes);
        free(buffer->late_calls);
        free(buffer->revealed);
        free(buffer);
}

void ptd_call_buffer_begin(ptd_call_buffer *buffer) {
        buffer->outrun = buffer->second_walk = false;
        buffer->used_bytes = buffer->n_flushes = buffer->n_late_calls = buffer->n_revealed = 0;
        buffer->at = (progress){ 0 };
}

bool ptd_call_buffer_rewind(ptd_call_buffer *buffer, ptd_call_fn fn, void *userdata) {
        buffer->fn = fn;
        buffer->userdata = userdata;
        buffer->at = (progress){ 0 };
        buffer->second_walk = buffer->outrun;
        if (buffer->second_walk)
                buffer->used_bytes = 0;
        return buffer->second_walk;
}

static held_step *entry_at(const ptd_call_buffer *buffer, size_t offset) {
        return (held_step *) (buffer->entries + offset);
}

static int play_call(const ptd_call_buffer *buffer, ptd_call_event *event, ptd_call *call) {
        event->kind = PTD_CALL_ENTER;
        event->call = call;
        call->depth = event->depth;
        return buffer->fn(event, buffer->userdata);
}

/* Enters the calls that the stretch will reveal, outermost first. */
static int play_stretch(ptd_call_buffer *buffer, ptd_call_event *event) {
        size_t first = buffer->at.played_revealed, end = first;
        int r = 0;

        buffer->at.played_stretches++;
        while (end < buffer->n_revealed && buffer->revealed[end].number == buffer->at.played_stretches)
                end++;
        buffer->at.played_revealed = end;

        while (r == 0 && end > first) {
                event->depth = buffer->at.unrevealed++;
                r = play_call(buffer, event, &buffer->revealed[--end].call);
        }
        return r;
}

static int play_block(const ptd_call_buffer *buffer, ptd_call_event *event, const held_step *e) {
        ptd_call_block block = e->block;

        block.calls = (const ptd_brief_call *) (e + 1);
        block.depth += buffer->at.unrevealed;
        event->kind = PTD_CALL_BLOCK;
        event->block = &block;
        event->time_ns = block.time_ns + block.calls->from.time_ns;
        event->position = block.position + block.calls->from.position;
        return buffer->fn(event, buffer->userdata);
}

static int play_entry(ptd_call_buffer *buffer, held_step *e) {
        ptd_call_event event = { .depth = buffer->at.unrevealed + e->depth,
                                 .time_ns = e->time_ns,
                                 .position = e->position };

        switch (e->kind) {
        case PTD_STEP_ENTER:
                return play_call(buffer, &event, &e->call);
        case PTD_STEP_BLOCK:
                return play_block(buffer, &event, e);
        case PTD_STEP_STRETCH:
                return play_stretch(buffer, &event);
        case PTD_STEP_REVEAL:
                buffer->at.unrevealed--;
                return 0;
        case PTD_STEP_GAP:
                event.kind = PTD_CALL_GAP;
                event.cause = e->cause;
                return buffer->fn(&event, buffer->userdata);
        default:
                event.kind = PTD_CALL_OFF_CPU;
                event.until_ns = e->until_ns;
                event.preempted = e->preempted;
                return buffer->fn(&event, buffer->userdata);
        }
}

static size_t entry_bytes(size_t n_brief_calls) {
        return sizeof(held_step) + n_brief_calls * sizeof(ptd_brief_call);
}

int ptd_call_buffer_play(ptd_call_buffer *buffer) {
        int r = 0;

        for (size_t offset = 0; r == 0 && offset < buffer->used_bytes;) {
                held_step *e = entry_at(buffer, offset);

                r = play_entry(buffer, e);
                offset += entry_bytes(e->kind == PTD_STEP_BLOCK ? e->block.count : 0);
        }
        return r;
}

/* Once the first walk has outrun the buffer, it only measures what it would put there. */
static bool keeps_entries(const ptd_call_buffer *buffer) {
        return buffer->second_walk || !buffer->outrun;
}

/* Filling the buffer would be a waste where the rest of the thread, at this rate, fills it twice. */
static bool will_outrun(const ptd_call_buffer *buffer, const ptd_stack *stack) {
        size_t left = ptd_id_chunk(stack->now.id), done = buffer->at.first_chunk - left + 1;

        return buffer->used_bytes > SAMPLE_BYTES && stack->window.until_ns == 0 &&
               buffer->used_bytes / done * left > 2 * buffer->size_bytes;
}

/* Only notes where the second walk will flush, if there is one. */
static int flush_first_walk(ptd_call_buffer *buffer) {
        uint64_t *flush = PTD_APPEND(buffer->flushes, buffer->n_flushes);

        if (!flush)
                return -ENOMEM;
        *flush = buffer->at.number;
        for (; buffer->at.flushed < buffer->at.depth; buffer->at.flushed++) {
                unended_call *open = &buffer->open[buffer->at.flushed];
                kept_call *late = PTD_APPEND(buffer->late_calls, buffer->n_late_calls);

                if (!late)
                        return -ENOMEM;
                late->number = open->number;
                open->late = buffer->n_late_calls - 1;
        }
        buffer->at.flushed_bytes = buffer->used_bytes;
        return 0;
}

/* A call that was late in the first walk may lie in a block this time. */
static int flush_second_walk(ptd_call_buffer *buffer) {
        size_t *late = &buffer->at.late_calls;
        int r;

        for (; buffer->at.flushed < buffer->at.depth; buffer->at.flushed++) {
                const unended_call *open = &buffer->open[buffer->at.flushed];

                while (*late < buffer->n_late_calls && buffer->late_calls[*late].number < open->number)
                        ++*late;
                /* The bundle has changed under us. */
                if (*late == buffer->n_late_calls || buffer->late_calls[*late].number != open->number)
                        return -ESTALE;
                entry_at(buffer, open->place)->call = buffer->late_calls[*late].call;
        }
        buffer->at.flushes++;
        r = ptd_call_buffer_play(buffer);
        buffer->used_bytes = 0;
        return r;
}

static size_t piece_bytes(const ptd_call_buffer *buffer) {
        return buffer->n_late_calls < PIECES_LIMIT_LATE_CALLS ? PTD_MIN(buffer->size_bytes, PIECE_BYTES)
                                                              : buffer->size_bytes;
}

static int make_room(ptd_call_buffer *buffer, size_t bytes, uint64_t end_number) {
        uint8_t *grown;
        int r = 0;

        if (!buffer->second_walk &&
            buffer->used_bytes - buffer->at.flushed_bytes + bytes > piece_bytes(buffer))
                r = flush_first_walk(buffer);
        while (r == 0 && buffer->second_walk && buffer->at.flushes < buffer->n_flushes &&
               buffer->flushes[buffer->at.flushes] < end_number)
                r = flush_second_walk(buffer);
        if (r != 0 || !keeps_entries(buffer) || buffer->used_bytes + bytes <= buffer->capacity_bytes)
                return r;

        grown = ptd_pages_new(2 * (buffer->used_bytes + bytes), SMALL_PAGES_BYTES);
        if (!grown)
                return -ENOMEM;
        memcpy(grown, buffer->entries, buffer->used_bytes);
        ptd_pages_free(PTD_EXCHANGE(buffer->entries, grown));
        buffer->capacity_bytes = 2 * (buffer->used_bytes + bytes);
        return 0;
}

static void write_entry(held_step *e, const ptd_stack *stack, const ptd_step *step) {
        e->kind = step->kind;
        e->depth = step->kind == PTD_STEP_ENTER ? step->call->depth : stack->depth;
        e->time_ns = stack->now.time_ns;
        e->position = stack->now.position;

        if (step->kind == PTD_STEP_BLOCK) {
                e->block = step->block->brief;
                ptd_paired_block_abridge(step->block, (ptd_brief_call *) (e + 1));
        } else if (step->kind == PTD_STEP_GAP) {
                e->cause = step->cause;
        } else if (step->kind == PTD_STEP_OFF_CPU) {
                e->preempted = step->interval->preempted;
                e->until_ns = step->interval->until_ns;
        }
}

static int push_open(ptd_call_buffer *buffer, unended_call call) {
        if (buffer->at.depth == buffer->open_room && !PTD_APPEND(buffer->open, buffer->open_room))
                return -ENOMEM;
        buffer->open[buffer->at.depth++] = call;
        return 0;
}

static int add_entry(ptd_call_buffer *buffer, const ptd_stack *stack, const ptd_step *step) {
        size_t n_brief_calls = step->kind == PTD_STEP_BLOCK ? step->block->brief.count : 0;
        uint64_t end_number = buffer->at.number + PTD_MAX(n_brief_calls, 1);
        int r = make_room(buffer, entry_bytes(n_brief_calls), end_number);

        if (r != 0)
                return r;
        if (keeps_entries(buffer))
                write_entry(entry_at(buffer, buffer->used_bytes), stack, step);

        if (step->kind == PTD_STEP_ENTER) {
                r = push_open(buffer,
                              (unended_call){ .number = buffer->at.number, .place = buffer->used_bytes });
        } else if (step->kind == PTD_STEP_REVEAL) {
                buffer->at.flushed = 1;
                r = push_open(buffer, (unended_call){ .number = REVEALED });
        }
        buffer->at.recorded_stretches += step->kind == PTD_STEP_STRETCH;
        if (buffer->at.number == 0)
                buffer->at.first_chunk = ptd_id_chunk(stack->now.id);
        buffer->at.number = end_number;
        buffer->used_bytes += entry_bytes(n_brief_calls);
        if (!buffer->outrun)
                buffer->outrun = buffer->used_bytes > buffer->size_bytes ||
                                 (n_brief_calls > 0 && will_outrun(buffer, stack));
        return r;
}

static int keep_flushed_call(ptd_call_buffer *buffer, const unended_call *open, const ptd_call *call) {
        kept_call *added;

        if (open->number != REVEALED) {
                buffer->late_calls[open->late].call = *call;
                return 0;
        }
        added = PTD_APPEND(buffer->revealed, buffer->n_revealed);
        if (!added)
                return -ENOMEM;
        *added = (kept_call){ buffer->at.recorded_stretches, *call };
        return 0;
}

static int end_call(ptd_call_buffer *buffer, const ptd_call *call) {
        const unended_call *open = &buffer->open[--buffer->at.depth];
        bool flushed = buffer->at.depth < buffer->at.flushed;

        buffer->at.flushed -= flushed;
        if (flushed && buffer->second_walk)
                return 0;
        if (keeps_entries(buffer) && open->number != REVEALED)
                entry_at(buffer, open->place)->call = *call;
        return flushed ? keep_flushed_call(buffer, open, call) : 0;
}

int ptd_call_buffer_record(const ptd_stack *stack, const ptd_step *step, void *userdata) {
        if (step->kind == PTD_STEP_LEAVE)
                return end_call(userdata, step->call);
        return step->kind == PTD_STEP_BREAK ? 0 : add_entry(userdata, stack, step);
}
