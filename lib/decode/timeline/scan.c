#include "lib/decode/timeline/scan.h"

#include "lib/decode/timeline/emitter.h"
#include "lib/decode/timeline/model.h"

/* Chunks that may be held ahead of the reader. Many may share a segment. */
#define AHEAD_LIMIT 1024
/* Of trace, so that long segments are not decoded many at a time. */
#define AHEAD_LIMIT_BYTES (4 * PTD_MIB)
#define BATCH_ADDRESSES 2048

/* Goes through a thread's chunks, oldest first, while the jobs decode those ahead. */
typedef struct chunk_reader {
        ptd_thread *thread;
        size_t next, newest; /* the next chunk is next - 1 */
        size_t total;
        size_t requested; /* the slots of the chunks in [requested, next) are held */
        ptd_slot *ahead[AHEAD_LIMIT];
        ptd_chunk_layout layout;
        ptd_interest wanted;        /* unless the reader needs items */
        const ptd_pairing *pairing; /* or NULL, and then the rest is unused */
        void *userdata;
        bool needed_items; /* the last chunk did, so the next ones may too */
} chunk_reader;

static ptd_interest interest_in(const chunk_reader *r, size_t chunk) {
        const ptd_run_bounds ids = { .first_id = ptd_chunk_first_id(chunk),
                                     .last_id = ptd_chunk_first_id(chunk) +
                                                (UINT64_C(1) << PTD_ORDINAL_BITS) - 1 };

        return r->pairing && (r->needed_items || r->pairing->needs_items(&ids, r->userdata))
                       ? (ptd_interest){}
                       : r->wanted;
}

/* Of the open chunk. */
static bool needs_items(const chunk_reader *r) {
        PTD_FOREACH(part, r->layout.parts, r->layout.n_parts) {
                ptd_run_bounds run;

                if (!part->span || part->span->kind != PTD_ITEM_INSTRUCTION)
                        continue;
                run = ptd_layout_run_bounds(&r->layout, part);
                if (r->pairing->needs_items(&run, r->userdata))
                        return true;
        }
        return false;
}

static int open_chunk(chunk_reader *r, ptd_interest interest) {
        r->layout.interest = interest;
        return ptd_layout_open(&r->layout, &r->thread->timeline, &r->thread->trace->cache, r->next);
}

static void release_ahead(chunk_reader *r, size_t chunk) {
        if (r->ahead[chunk % AHEAD_LIMIT])
                ptd_slot_release(PTD_STEAL(r->ahead[chunk % AHEAD_LIMIT]), true);
}

static void reader_clear(chunk_reader *r) {
        for (size_t chunk = r->requested; chunk < r->next; chunk++)
                release_ahead(r, chunk);
        ptd_layout_clear(&r->layout);
}

static int reader_start(chunk_reader *r, uint64_t since_ns, uint64_t until_ns) {
        for (size_t number = 0;; number++) {
                int found = ptd_timeline_reach(&r->thread->timeline, number);
                uint64_t chunk_from_ns, chunk_until_ns;

                r->total = r->next - r->newest;
                if (found <= 0)
                        return found;
                ptd_chunk_bounds(&r->thread->timeline.chunks[number], &chunk_from_ns, &chunk_until_ns);
                if (chunk_until_ns < since_ns)
                        return 0;
                if (until_ns != 0 && chunk_from_ns > until_ns)
                        r->newest = number + 1;
                r->requested = r->next = number + 1;
        }
}

/* Asks for many at a time, so that the jobs are seldom woken. */
static void request_ahead(chunk_reader *r) {
        ptd_trace *trace = r->thread->trace;
        size_t depth = 2 * trace->options.jobs + 4;

        r->requested = PTD_MIN(r->requested, r->next);
        if (trace->options.jobs == 1 || r->total < 4 || trace->cache.n_in_use > depth / 2)
                return;

        while (r->requested > r->newest && r->next - r->requested < AHEAD_LIMIT &&
               trace->cache.n_in_use < depth) {
                const ptd_chunk *chunk = &r->thread->timeline.chunks[r->requested - 1];
                ptd_slot *slot = NULL;

                if (chunk->segment != PTD_NO_SEGMENT) {
                        const ptd_segment *segment = &chunk->track->index.segments[chunk->segment];

                        if ((segment->end - segment->offset) * trace->cache.n_in_use > AHEAD_LIMIT_BYTES)
                                return;
                        slot = ptd_cache_hold(&trace->cache, chunk, interest_in(r, r->requested - 1));
                }
                if (slot)
                        ptd_slot_prefetch(slot);
                r->ahead[--r->requested % AHEAD_LIMIT] = slot;
        }
}

/* Whether another chunk, of this thread or another, is likely to want the open one's segment. */
static bool is_shared(const ptd_chunk_layout *layout) {
        const ptd_slot *slot = layout->slot;

        return slot &&
               (layout->from_ns > slot->segment.from_ns || layout->until_ns < slot->segment.until_ns) &&
               !slot->track->exclusive;
}

/* 1 if the layout holds the next chunk, 0 at the end. */
static int reader_next(chunk_reader *r) {
        const ptd_trace_options *options = &r->thread->trace->options;
        int result;

        ptd_layout_close(&r->layout, is_shared(&r->layout));
        if (options->progress && r->total > 0)
                options->progress(r->total - (r->next - r->newest), r->total, options->userdata);
        if (r->next == r->newest)
                return 0;

        request_ahead(r);
        r->next--;
        if (r->next >= r->requested && r->ahead[r->next % AHEAD_LIMIT])
                result = open_chunk(r, r->ahead[r->next % AHEAD_LIMIT]->decoded.path.interest);
        else
                result = open_chunk(r, interest_in(r, r->next));
        release_ahead(r, r->next);

        r->needed_items = result == 0 && r->pairing && needs_items(r);
        if (r->needed_items && r->layout.decoded->path.interest.leaps)
                result = open_chunk(r, (ptd_interest){});
        return result < 0 ? result : 1;
}

int ptd_thread_scan(ptd_thread *thread, const ptd_scan_options *options, ptd_scan_fn fn, void *userdata,
                    ptd_error *err) {
        PTD_AUTO(reader_clear)
        chunk_reader chunks = { .thread = thread, .wanted.transcribing = options->transcribing };
        ptd_trace *trace = thread->trace;
        ptd_emitter emitter = {
                .options = *options, .filter = &trace->filter, .fn = fn, .userdata = userdata
        };
        int r;

        if (thread->samples.count > 0 && (options->samples || trace->bundle->type != PTD_BUNDLE_SAMPLE))
                return ptd_sample_list_scan(thread->samples, options, fn, userdata);
        if (options->level == PTD_SCAN_CALLS &&
            ptd_call_filter_prepare(&trace->filter, &trace->engines.graph, &trace->tracks.code_index,
                                    options) < 0)
                return ptd_error_oom(err);
        if (options->pairing && trace->engines.fast) {
                if (ptd_leaps_prepare(&trace->leaps, &trace->engines.graph, options->pairing->find_owner,
                                      options->function_userdata) < 0)
                        return ptd_error_oom(err);
                chunks.pairing = options->pairing;
                chunks.userdata = userdata;
                chunks.wanted = (ptd_interest){ .leaps = &trace->leaps,
                                                .edition = trace->leaps.edition,
                                                .hides_stubs = options->pairing->hides_stubs,
                                                .only_open_calls = options->pairing->only_open_calls };
        }

        r = reader_start(&chunks, options->since_ns, options->until_ns);
        while (r >= 0 && (r = reader_next(&chunks)) > 0)
                if (ptd_emit_chunk(&emitter, &chunks.layout, 0) != 0)
                        return emitter.result;
        return r < 0 ? ptd_trace_explain(r, err) : ptd_emitter_flush(&emitter);
}

typedef struct address_batch {
        ptd_address_fn fn;
        void *userdata;
        size_t count;
        /* With room for one more step, whose blocks are written whole. */
        uint64_t addresses[BATCH_ADDRESSES + PTD_NODE_LIMIT_INSTRUCTIONS + PTD_BLOCK_LIMIT_INSTRUCTIONS];
} address_batch;

static int flush_addresses(address_batch *batch) {
        size_t count = PTD_EXCHANGE(batch->count, 0);

        return count > 0 ? batch->fn(batch->addresses, count, batch->userdata) : 0;
}

/* Writing a few too many is faster than a loop whose length the CPU cannot predict. */
static inline void write_block(uint64_t *out, const ptd_block *block, uint64_t bias) {
        uint64_t address = bias + block->offset, lengths = block->lengths;

        do {
#pragma GCC unroll 8
                for (unsigned i = 0; i < 8; i++) {
                        *out++ = address;
                        address += lengths & 15;
                        lengths >>= 4;
                }
        } while (lengths != 0);
}

static int emit_addresses(address_batch *batch, const ptd_block *blocks, const ptd_segment_path *path,
                          const ptd_span *span) {
        uint32_t position = span->position;

        for (const ptd_path_step *step = path->steps + span->first_step; step < path->steps + span->end_step;
             step++) {
                const ptd_block *block = &blocks[step->node];
                unsigned count = step->end - position;

                for (unsigned done = 0; done < count;
                     done += block->count, block = &blocks[block->successor])
                        write_block(batch->addresses + batch->count + done, block, step->bias);
                batch->count += count;
                position = step->end;

                if (batch->count >= BATCH_ADDRESSES) {
                        int r = flush_addresses(batch);

                        if (r != 0)
                                return r;
                }
        }
        return 0;
}

int ptd_thread_scan_addresses(ptd_thread *thread, ptd_address_fn fn, void *userdata, uint64_t *ret_gaps,
                              ptd_error *err) {
        PTD_AUTO(reader_clear) chunk_reader chunks = { .thread = thread };
        address_batch batch = { .fn = fn, .userdata = userdata };
        int r = reader_start(&chunks, 0, 0);
        uint64_t gaps = thread->samples.count > 0 && ptd_item_is_gap(thread->samples.items);

        while (r >= 0 && (r = reader_next(&chunks)) > 0)
                PTD_FOREACH(part, chunks.layout.parts, chunks.layout.n_parts) {
                        gaps += ptd_part_is_gap(part);
                        if (!part->span || part->span->kind != PTD_ITEM_INSTRUCTION)
                                continue;
                        r = emit_addresses(&batch, thread->trace->engines.graph.blocks,
                                           &chunks.layout.decoded->path, part->span);
                        if (r != 0)
                                return r;
                }
        if (r < 0)
                return ptd_trace_explain(r, err);
        if (ret_gaps)
                *ret_gaps = gaps;
        return flush_addresses(&batch);
}
