#include "lib/decode/timeline/emitter.h"

#include "lib/decode/timeline/paired.h"
#include "lib/decode/timeline/run-clock.h"

/* Where the emitter is in a run of instructions. */
typedef struct run_state {
        ptd_emitter *emitter;
        const ptd_block *blocks;
        ptd_run_clock clock;
        uint32_t delivered; /* the position after the last instruction that an item has counted; it wraps */
} run_state;

int ptd_emitter_flush(ptd_emitter *e) {
        const ptd_scan_options *options = &e->options;
        size_t first = 0, end = PTD_EXCHANGE(e->n_items, 0);

        while (first < end && e->items[first].time_ns < options->since_ns)
                first++;
        while (first < end && options->until_ns != 0 && e->items[end - 1].time_ns > options->until_ns)
                end--;
        if (e->result == 0 && first < end)
                e->result = e->fn(e->items + first, end - first, e->userdata);
        return e->result;
}

static inline ptd_item *next_item(ptd_emitter *e) {
        if (PTD_UNLIKELY(e->n_items == PTD_BATCH_ITEMS))
                ptd_emitter_flush(e);
        return &e->items[e->n_items++];
}

static void emit_mark(ptd_emitter *e, ptd_item item, unsigned code) {
        bool only_time = item.kind == PTD_ITEM_EVENT &&
                         (code == PTD_EVENT_SYNC_POINT || code == PTD_EVENT_CLOCK_TICK);

        if (only_time && e->options.level != PTD_SCAN_ALL)
                return;

        item.event = item.kind == PTD_ITEM_EVENT ? code : PTD_EVENT_NONE;
        item.fault = item.kind == PTD_ITEM_ERROR ? code : PTD_FAULT_NONE;
        item.instructions = PTD_EXCHANGE(e->undelivered, 0);
        *next_item(e) = item;
        e->in_flow &= only_time;
}

static void pass_ticks(run_state *r, uint32_t position) {
        ptd_run_clock *clock = &r->clock;

        if (r->emitter->options.level != PTD_SCAN_ALL)
                ptd_run_clock_pass(clock, position);
        while (clock->tick_position <= position) {
                uint64_t id = clock->id_base++ + clock->tick_position;

                ptd_run_clock_aim(clock, clock->tick + 1);
                clock->slope = ptd_layout_slope(clock->layout, clock->tick);
                emit_mark(r->emitter,
                          (ptd_item){
                                  .id = id,
                                  .time_ns = clock->slope.from_ns,
                                  .tsc = clock->slope.tsc,
                                  .cpu = clock->layout->cpu,
                                  .kind = PTD_ITEM_EVENT,
                          },
                          PTD_EVENT_CLOCK_TICK);
        }
}

static inline void emit_instruction(run_state *r, uint32_t position, uint64_t address, unsigned length,
                                    unsigned transfer, uint64_t target) {
        ptd_emitter *e = r->emitter;

        if (PTD_UNLIKELY(r->clock.tick_position <= position))
                pass_ticks(r, position);

        *next_item(e) = (ptd_item){
                .id = r->clock.id_base + position,
                .address = address,
                .target = target,
                .time_ns = ptd_slope_time_ns(&r->clock.slope, position),
                .tsc = r->clock.slope.tsc,
                .instructions = position + 1 - r->delivered,
                .cpu = r->clock.layout->cpu,
                .kind = PTD_ITEM_INSTRUCTION,
                .flow = ptd_transfer_flow(transfer, target == address + length),
                .length = length,
                .indirect = ptd_transfer_is_indirect(transfer),
        };
        r->delivered = position + 1;
}

/* The address at which execution went on after a step. */
static inline uint64_t step_target(const run_state *r, const ptd_path_step *step) {
        if (step + 1 == r->clock.layout->decoded->path.steps + r->clock.span->end_step)
                return r->clock.span->address;
        return step[1].bias + r->blocks[step[1].node].offset;
}

static inline bool is_wanted(const run_state *r, uint32_t number, uint64_t bias, uint64_t target) {
        const ptd_block *block = &r->blocks[number];

        if (r->emitter->options.level != PTD_SCAN_CALLS || block->transfer == PTD_TRANSFER_NONE)
                return block->transfer != PTD_TRANSFER_NONE;
        if (block->transfer != PTD_TRANSFER_JUMP && block->transfer != PTD_TRANSFER_BRANCH)
                return true;
        /* A jump to the next instruction may still be a tail call, of the function that begins there. */
        return (block->transfer == PTD_TRANSFER_JUMP || target != bias + block->offset + block->size) &&
               target != 0 && ptd_call_filter_leaves(r->emitter->filter, number, bias, target);
}

/* Delivers the transfers of a step that the level asks for. */
static inline void emit_transfers(run_state *r, const ptd_path_step *step) {
        uint32_t position = step[-1].end;

        for (uint32_t number = step->node; position < step->end; number = r->blocks[number].successor) {
                const ptd_block *block = &r->blocks[number];
                uint64_t end = step->bias + block->offset + block->size, target;
                unsigned length = ptd_block_last_length(block);

                position += block->count;
                if (position > step->end)
                        break;
                target = position == step->end ? step_target(r, step) : end + block->displacement;
                if (is_wanted(r, number, step->bias, target))
                        emit_instruction(r, position - 1, end - length, length, block->transfer, target);
        }
}

/* Looks at each instruction of a step. Below PTD_SCAN_ALL, that is for the first and last of a flow. */
static void emit_instructions(run_state *r, const ptd_path_step *step, uint32_t position) {
        ptd_emitter *e = r->emitter;
        uint32_t closing = r->clock.span->closes || e->options.run_ends
                                   ? r->clock.span->position + r->clock.span->count - 1
                                   : UINT32_MAX;

        for (uint32_t number = step->node; position < step->end; number = r->blocks[number].successor) {
                const ptd_block *block = &r->blocks[number];
                uint64_t address = step->bias + block->offset, lengths = block->lengths;

                for (unsigned left = block->count; left > 0 && position < step->end; left--, position++) {
                        unsigned length = lengths & 15,
                                 transfer = left == 1 ? block->transfer : PTD_TRANSFER_NONE;
                        uint64_t target = 0;

                        if (transfer != PTD_TRANSFER_NONE)
                                target = position + 1 == step->end ? step_target(r, step)
                                                                   : address + length + block->displacement;
                        if (e->options.level == PTD_SCAN_ALL || !e->in_flow || position == closing ||
                            (left == 1 && is_wanted(r, number, step->bias, target)))
                                emit_instruction(r, position, address, length, transfer, target);
                        e->in_flow = true;
                        address += length;
                        lengths >>= 4;
                }
        }
}

/* The inner loop of PTD_SCAN_CALLS. It delivers notable steps until one needs more than its exits, such as a
 * tick or room in the batch, and returns that one. */
static const ptd_notable_step *emit_exits(run_state *r, const ptd_path_step *steps,
                                          const ptd_notable_step *notable, const ptd_notable_step *end) {
        ptd_emitter *e = r->emitter;
        const ptd_exit *exits = e->filter->exits;
        ptd_item *item = e->items + e->n_items, *limit = e->items + PTD_BATCH_ITEMS - PTD_NODE_LIMIT_EXITS;
        const ptd_run_clock now = r->clock;
        uint32_t delivered = r->delivered;
        int32_t cpu = now.layout->cpu;

        for (; notable < end && item <= limit; notable++) {
                const ptd_path_step *step = steps + notable->step;
                const ptd_exit *exit = exits + notable->first_exit;
                uint64_t next = notable->next_address;

                if (PTD_UNLIKELY(notable->first_exit == PTD_NO_EXITS || step->end > now.tick_position))
                        break;
                do {
                        uint64_t address = step->bias + exit->offset, after = address + exit->length;
                        uint32_t position = step[-1].end + exit->count;
                        uint64_t target = position == step->end ? next : after + exit->displacement;

                        /* The steps that end a stretch take only a part of their node. */
                        if (PTD_UNLIKELY(position > step->end))
                                break;
                        if (PTD_UNLIKELY((target == after || target == 0) && exit->must_be_taken))
                                continue;
                        *item++ = (ptd_item){
                                .id = now.id_base + position - 1,
                                .address = address,
                                .target = target,
                                .time_ns = ptd_slope_time_ns(&now.slope, position - 1),
                                .tsc = now.slope.tsc,
                                .instructions = position - delivered,
                                .cpu = cpu,
                                .kind = PTD_ITEM_INSTRUCTION,
                                .flow = exit->flow,
                                .length = exit->length,
                                .indirect = exit->indirect,
                        };
                        delivered = position;
                } while (!(exit++)->is_last);
        }

        e->n_items = item - e->items;
        r->delivered = delivered;
        return notable;
}

/* Each of the steps has another before and after it in the span. */
static void emit_calls(run_state *r, const ptd_path_step *steps, const ptd_path_step *end) {
        ptd_emitter *e = r->emitter;
        ptd_notable_step found[PTD_FILTER_STEPS];

        while (steps < end && e->result == 0) {
                size_t n_steps = PTD_MIN(end - steps, PTD_FILTER_STEPS);
                const ptd_notable_step *next = found, *stop = found + ptd_call_filter_apply(e->filter, steps,
                                                                                            n_steps, found);

                while ((next = emit_exits(r, steps, next, stop)) < stop) {
                        const ptd_path_step *step = steps + (next++)->step;

                        emit_transfers(r, step);
                        if (e->n_items > PTD_BATCH_ITEMS - PTD_NODE_LIMIT_EXITS)
                                ptd_emitter_flush(e);
                }
                steps += n_steps;
        }
}

static void emit_merged(run_state *r, const ptd_path_step *step, const ptd_paired_call *whole) {
        ptd_emitter *e = r->emitter;
        ptd_paired_calls calls = {
                .whole = whole,
                .layout = r->clock.layout,
                .id_base = r->clock.id_base - r->clock.tick,
                .delivered = r->delivered,
                .next_address = step_target(r, step),
        };

        if (whole->until.position == whole->from.position || ptd_emitter_flush(e) != 0)
                return;
        r->delivered = whole->until.position;
        e->result = e->options.pairing->take_calls(&calls, e->userdata);
}

/* emit_calls(), for a path whose calls are paired. */
static void emit_pairs(run_state *r, const ptd_path_step *step, const ptd_path_step *end) {
        const ptd_segment_path *path = &r->clock.layout->decoded->path;
        size_t call =
                PTD_BISECT(i, 0, path->n_calls, path->calls[i].from.position <= r->clock.span->position);

        for (; step < end && r->emitter->result == 0; step++)
                if (step->node != PTD_MERGED_NODE) {
                        emit_transfers(r, step);
                } else {
                        emit_merged(r, step, path->calls + call);
                        call = ptd_paired_call_skip(path->calls + call) - path->calls;
                }
}

static void emit_passage(run_state *r, const ptd_path_step *step, const ptd_passage *passage) {
        ptd_emitter *e = r->emitter;

        emit_instruction(r, step[-1].end, step->bias, 0, PTD_TRANSFER_JUMP, step_target(r, step));
        e->items[e->n_items - 1].passage = passage;
        r->delivered = step->end;
}

/* For all steps of a span but the first and the last. */
static void emit_transcribed(run_state *r, const ptd_path_step *step, const ptd_path_step *end) {
        const ptd_segment_path *path = &r->clock.layout->decoded->path;

        for (size_t word = r->clock.span->first_passage; step < end && r->emitter->result == 0; step++)
                if (step->node != PTD_MERGED_NODE) {
                        emit_transfers(r, step);
                } else {
                        const ptd_passage *passage = (const ptd_passage *) (path->passages + word);

                        emit_passage(r, step, passage);
                        word += ptd_passage_words(passage->size_bytes);
                }
        ptd_emitter_flush(r->emitter);
}

static uint32_t ticks_before(const ptd_decoded_segment *decoded, const ptd_span *span, uint32_t position) {
        return PTD_BISECT(i, span->first_tick, span->end_tick, decoded->ticks[i].position < position) -
               span->first_tick;
}

/* The step that holds one of a span's items. */
static uint32_t find_step(const ptd_decoded_segment *decoded, const ptd_span *span, uint32_t item) {
        const ptd_path_step *steps = decoded->path.steps;

        if (item == 0)
                return span->first_step;
        return PTD_BISECT(i, span->first_step, span->end_step - 1,
                          steps[i].end - span->position + ticks_before(decoded, span, steps[i].end) <= item);
}

static void emit_run(ptd_emitter *e, const ptd_chunk_layout *layout, const ptd_part *part,
                     uint32_t first_item) {
        const ptd_decoded_segment *decoded = layout->decoded;
        const ptd_span *span = part->span;
        uint32_t first_step = find_step(decoded, span, first_item);
        const ptd_path_step *step = decoded->path.steps + first_step,
                            *last = decoded->path.steps + span->end_step - 1;
        uint32_t position = first_step > span->first_step ? step[-1].end : span->position;
        uint32_t n_ticks = ticks_before(decoded, span, position);
        run_state r = {
                .emitter = e,
                .blocks = layout->graph->blocks,
                .clock = {
                        .layout = layout,
                        .span = span,
                        .id_base = layout->first_id + part->ordinal + n_ticks - span->position,
                        .slope = ptd_layout_slope(layout, span->first_tick + n_ticks),
                },
                .delivered = position - e->undelivered,
        };

        ptd_run_clock_aim(&r.clock, span->first_tick + n_ticks);
        /* An item must come before its count of instructions overflows. */
        e->in_flow &= PTD_EXCHANGE(e->undelivered, 0) < INT32_MAX && !span->opens && !e->options.run_ends;
        if (e->options.level == PTD_SCAN_CALLS)
                ptd_code_view_set(&e->filter->view, layout->timeline->thread->process, span->from_ns,
                                  span->until_ns);

        emit_instructions(&r, step++, position);
        if (e->options.level == PTD_SCAN_CALLS && step < last) {
                (decoded->path.interest.leaps ? emit_pairs : emit_calls)(&r, step, last);
                step = last;
        } else if (e->options.transcribing != PTD_TRANSCRIBE_NOTHING && step < last) {
                emit_transcribed(&r, step, last);
                step = last;
        }
        for (; step <= last && e->result == 0; step++)
                if (e->options.level == PTD_SCAN_ALL || step == last)
                        emit_instructions(&r, step, step[-1].end);
                else
                        emit_transfers(&r, step);

        e->undelivered = span->position + span->count - r.delivered;
}

/* An item of a run that is a little older than a time, or else 0. */
static uint32_t item_before(const ptd_chunk_layout *layout, const ptd_span *span, uint64_t time_ns) {
        uint32_t end = PTD_BISECT(i, span->first_tick, span->end_tick,
                                  ptd_layout_slope(layout, i + 1).from_ns < time_ns);

        if (end == span->first_tick)
                return 0;
        return layout->decoded->ticks[end - 1].position - span->position + (end - 1 - span->first_tick);
}

static void emit_part(ptd_emitter *e, const ptd_chunk_layout *layout, const ptd_part *part,
                      uint32_t first_item) {
        const ptd_span *span = part->span;
        ptd_item item = { .id = layout->first_id + part->ordinal, .cpu = layout->cpu };
        ptd_slope slope;

        if (!span) {
                item.kind = part->annotation.kind;
                item.cause = part->annotation.cause;
                item.time_ns = part->annotation.time_ns;
                emit_mark(e, item, part->annotation.code);
        } else if (span->kind != PTD_ITEM_INSTRUCTION) {
                slope = ptd_layout_slope(layout, span->first_tick);
                item.kind = span->kind;
                item.cause = span->cause;
                item.contained = span->contained;
                item.address = span->address;
                item.time_ns = ptd_slope_time_ns(&slope, span->position);
                item.tsc = slope.tsc;
                emit_mark(e, item, span->code);
        } else if (e->options.level == PTD_SCAN_ALL && e->options.since_ns != 0)
                emit_run(e, layout, part, item_before(layout, span, e->options.since_ns));
        else
                emit_run(e, layout, part, first_item);
}

int ptd_emit_chunk(ptd_emitter *emitter, const ptd_chunk_layout *layout, uint32_t ordinal) {
        size_t first = PTD_BISECT(i, 1, layout->n_parts, layout->parts[i].ordinal <= ordinal) - 1;

        for (size_t i = first; i < layout->n_parts && emitter->result == 0; i++)
                emit_part(emitter, layout, &layout->parts[i],
                          i == first ? ordinal - layout->parts[i].ordinal : 0);
        return emitter->result;
}
