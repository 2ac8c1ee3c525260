#include "lib/decode/timeline/search.h"

#include "lib/decode/timeline/layout.h"
#include "lib/decode/timeline/model.h"

/* Chunks that the jobs decode ahead, and the most trace that one of them may have. */
#define AHEAD 8
#define AHEAD_LIMIT_BYTES (512 * PTD_KIB)
#define LAST_ID ((UINT64_C(1) << (PTD_CHUNK_BITS + PTD_ORDINAL_BITS)) - 1)

/* So many of a node's first instructions have none of the addresses, with this bias. */
typedef struct clean_node {
        uint64_t bias;
        uint32_t count;
} clean_node;

struct ptd_search {
        ptd_trace *trace;
        const uint64_t *addresses;
        size_t n_addresses;
        clean_node *clean;
        uint32_t *hits; /* the ordinals in one chunk */
        size_t n_hits;
};

ptd_search *ptd_search_new(ptd_trace *trace, const uint64_t *addresses, size_t n_addresses) {
        PTD_AUTO(ptd_search_freep) ptd_search *search = calloc(1, sizeof(*search));

        if (!search)
                return NULL;
        *search = (ptd_search){ trace, addresses, n_addresses,
                                .clean = calloc(trace->engines.graph.capacity + 1, sizeof(clean_node)) };
        return search->clean ? PTD_STEAL(search) : NULL;
}

void ptd_search_free(ptd_search *search) {
        if (!search)
                return;
        free(search->clean);
        free(search->hits);
        free(search);
}

static int add_hit(ptd_search *s, uint32_t ordinal) {
        if (!PTD_APPEND(s->hits, s->n_hits))
                return -ENOMEM;
        s->hits[s->n_hits - 1] = ordinal;
        return 0;
}

static bool is_wanted(const ptd_search *s, uint64_t address) {
        size_t at = PTD_BISECT(i, 0, s->n_addresses, s->addresses[i] < address);

        return at < s->n_addresses && s->addresses[at] == address;
}

/* A clock tick is an item too, and comes before the instruction at its position. */
static uint32_t ordinal_of(const ptd_chunk_layout *layout, const ptd_part *part, uint32_t position) {
        const ptd_span *span = part->span;

        return part->ordinal + (position - span->position) - span->first_tick +
               PTD_BISECT(i, span->first_tick, span->end_tick,
                          layout->decoded->ticks[i].position <= position);
}

static int search_step(ptd_search *s, const ptd_chunk_layout *layout, const ptd_part *part,
                       const ptd_path_step *step, uint32_t position) {
        clean_node clean = { step->bias, step->end - position };
        const ptd_block *blocks = layout->graph->blocks;
        size_t n_hits = s->n_hits;

        for (const ptd_block *block = &blocks[step->node]; position < step->end;
             block = &blocks[block->successor]) {
                uint64_t address = step->bias + block->offset, lengths = block->lengths;

                for (unsigned left = block->count; left > 0 && position < step->end; left--, position++) {
                        if (is_wanted(s, address) && add_hit(s, ordinal_of(layout, part, position)) < 0)
                                return -ENOMEM;
                        address += lengths & 15;
                        lengths >>= 4;
                }
        }
        if (s->n_hits == n_hits)
                s->clean[step->node] = clean;
        return 0;
}

static int search_run(ptd_search *s, const ptd_chunk_layout *layout, const ptd_part *part) {
        const ptd_path_step *steps = layout->decoded->path.steps, *end = steps + part->span->end_step;
        uint32_t position = part->span->position;

        for (const ptd_path_step *step = steps + part->span->first_step; step < end;
             position = (step++)->end) {
                const clean_node *clean = &s->clean[step->node];

                if (PTD_UNLIKELY(clean->bias != step->bias || clean->count < step->end - position) &&
                    search_step(s, layout, part, step, position) < 0)
                        return -ENOMEM;
        }
        return 0;
}

static int search_chunk(ptd_search *s, const ptd_chunk_layout *layout, bool gaps) {
        int r = 0;

        s->n_hits = 0;
        for (const ptd_part *part = layout->parts; r == 0 && part < layout->parts + layout->n_parts; part++)
                if (part->span && part->span->kind == PTD_ITEM_INSTRUCTION)
                        r = s->n_addresses > 0 ? search_run(s, layout, part) : 0;
                else if (gaps && ptd_part_is_gap(part))
                        r = add_hit(s, part->ordinal);
        return r;
}

static int deliver(const ptd_search *s, uint64_t first_id, const ptd_search_range *range, ptd_hit_fn fn,
                   void *userdata) {
        int r = 0;

        for (size_t i = 0; r == 0 && i < s->n_hits; i++) {
                uint64_t id = first_id + s->hits[range->direction == PTD_FORWARD ? i : s->n_hits - 1 - i];

                if (id >= range->first_id && id <= range->last_id)
                        r = fn(id, userdata);
        }
        return r;
}

/* Goes through chunks in either direction. */
typedef struct chunk_sweep {
        ptd_thread *thread;
        ptd_chunk_layout layout;
        ptd_slot *ahead[AHEAD];
        size_t n_opened;
} chunk_sweep;

static void sweep_clear(chunk_sweep *sweep) {
        for (size_t i = 0; i < AHEAD; i++)
                if (sweep->ahead[i])
                        ptd_slot_release(sweep->ahead[i], true);
        ptd_layout_clear(&sweep->layout);
}

/* Most searches end in their first chunks, and only the longer ones are worth waking the jobs for. */
static void request_ahead(chunk_sweep *sweep, size_t number) {
        ptd_timeline *timeline = &sweep->thread->timeline;
        ptd_slot **slot = &sweep->ahead[number % AHEAD];
        const ptd_chunk *chunk;
        const ptd_segment *segment;

        if (*slot)
                ptd_slot_release(PTD_STEAL(*slot), false);
        if (sweep->n_opened < AHEAD / 2 || sweep->thread->trace->options.jobs == 1 ||
            number >> PTD_CHUNK_BITS || ptd_timeline_reach(timeline, number) <= 0)
                return;
        chunk = &timeline->chunks[number];
        segment = chunk->segment != PTD_NO_SEGMENT ? &chunk->track->index.segments[chunk->segment] : NULL;
        if (segment && segment->end - segment->offset <= AHEAD_LIMIT_BYTES &&
            (*slot = ptd_cache_hold(&sweep->thread->trace->cache, chunk, (ptd_interest){})))
                ptd_slot_prefetch(*slot);
}

static bool is_past_limit(const ptd_chunk *chunk, const ptd_search_range *range) {
        uint64_t from_ns, until_ns;

        ptd_chunk_bounds(chunk, &from_ns, &until_ns);
        return range->limit_ns != 0 &&
               (range->direction == PTD_FORWARD ? from_ns > range->limit_ns : until_ns < range->limit_ns);
}

/* The chunk to search next. Returns 0 if there is none. */
static int next_chunk(ptd_timeline *timeline, ptd_search_range *range, size_t *ret) {
        bool forward = range->direction == PTD_FORWARD;
        int r = 0;

        range->last_id = PTD_MIN(range->last_id, LAST_ID);
        if (range->first_id <= range->last_id) {
                *ret = ptd_id_chunk(forward ? range->first_id : range->last_id);
                r = ptd_timeline_reach(timeline, *ret);
        }
        if (r == 0 && forward && range->first_id <= range->last_id && timeline->n_chunks > 0) {
                *ret = timeline->n_chunks - 1;
                return 1;
        }
        if (r == 0)
                range->first_id = range->last_id + 1;
        return r;
}

int ptd_search_thread(ptd_search *search, ptd_thread *thread, ptd_search_range *range, ptd_hit_fn fn,
                      void *userdata) {
        PTD_AUTO(sweep_clear) chunk_sweep sweep = { .thread = thread };
        bool forward = range->direction == PTD_FORWARD;
        size_t number = 0;
        int r;

        while ((r = next_chunk(&thread->timeline, range, &number)) > 0) {
                if (is_past_limit(&thread->timeline.chunks[number], range))
                        return 0;

                ptd_layout_close(&sweep.layout, false);
                r = ptd_layout_open(&sweep.layout, &thread->timeline, &search->trace->cache, number);
                sweep.n_opened++;
                request_ahead(&sweep, forward ? number - AHEAD : number + AHEAD);
                if (r == 0)
                        r = search_chunk(search, &sweep.layout, range->gaps);
                if (r == 0)
                        r = deliver(search, sweep.layout.first_id, range, fn, userdata);
                if (r != 0)
                        return r;

                if (forward)
                        range->first_id = sweep.layout.first_id + (UINT64_C(1) << PTD_ORDINAL_BITS);
                else
                        range->last_id = sweep.layout.first_id - 1;
        }
        return r;
}
