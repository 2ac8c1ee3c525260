#include "lib/decode/timeline/layout.h"

static uint64_t bounded(const ptd_chunk_layout *layout, uint64_t time_ns) {
        time_ns = PTD_MIN(PTD_MAX(time_ns, layout->from_ns), layout->until_ns);
        return time_ns == PTD_NEVER ? 0 : time_ns;
}

ptd_slope ptd_layout_slope(const ptd_chunk_layout *layout, uint32_t n_ticks) {
        const ptd_tick *tick;
        ptd_slope slope;
        uint64_t until_ns;

        if (n_ticks == 0 || !layout->decoded)
                return (ptd_slope){ .from_ns = bounded(layout, 0) };

        tick = &layout->decoded->ticks[n_ticks - 1];
        slope = (ptd_slope){
                .tsc = tick->tsc,
                .from_ns = bounded(layout, ptd_timing_ns(layout->timing, tick->tsc)),
                .position = tick->position,
        };
        if (n_ticks == layout->decoded->n_ticks || tick[1].position == tick->position)
                return slope;

        until_ns = bounded(layout, ptd_timing_ns(layout->timing, tick[1].tsc));
        if (until_ns > slope.from_ns) {
                uint32_t count = tick[1].position - tick->position;
                /* Rounded up, so that a whole number of nanoseconds stays one. */
                unsigned __int128 rate =
                        (((unsigned __int128) (until_ns - slope.from_ns) << 32) + count - 1) / count;

                slope.rate = PTD_MIN(rate, UINT64_MAX);
        }
        return slope;
}

static uint64_t time_at(const ptd_chunk_layout *layout, uint32_t n_ticks, uint32_t position) {
        ptd_slope slope = ptd_layout_slope(layout, n_ticks);

        return ptd_slope_time_ns(&slope, position);
}

ptd_run_bounds ptd_layout_run_bounds(const ptd_chunk_layout *layout, const ptd_part *part) {
        const ptd_span *span = part->span;
        uint64_t first_id = layout->first_id + part->ordinal;

        return (ptd_run_bounds){
                .first_id = first_id,
                .last_id = first_id + span->count + (span->end_tick - span->first_tick) - 1,
                .from_ns = time_at(layout, span->first_tick, span->position),
                .until_ns = time_at(layout, span->end_tick, span->position + span->count),
        };
}

static int add_part(ptd_chunk_layout *layout, ptd_part part, uint64_t n_items) {
        ptd_part *added;

        if ((layout->n_items + n_items) >> PTD_ORDINAL_BITS)
                return -EFBIG;
        added = PTD_APPEND(layout->parts, layout->n_parts);
        if (!added)
                return -ENOMEM;
        *added = part;
        added->ordinal = layout->n_items;
        layout->n_items += n_items;
        return 0;
}

/* An annotation is shown at its own time, as far as the spans around it allow. */
static int add_annotation(ptd_chunk_layout *layout, ptd_annotation annotation, const ptd_span *next) {
        const ptd_part *last = layout->n_parts > 0 ? &layout->parts[layout->n_parts - 1] : NULL;
        uint64_t earliest_ns = bounded(layout, 0);

        if (last && last->span)
                earliest_ns =
                        time_at(layout, last->span->end_tick, last->span->position + last->span->count);
        else if (last)
                earliest_ns = last->annotation.time_ns;

        annotation.time_ns = annotation.time_ns == PTD_NEVER ? 0 : bounded(layout, annotation.time_ns);
        if (next) {
                uint64_t latest_ns = time_at(layout, next->first_tick, next->position);

                annotation.time_ns = PTD_MIN(annotation.time_ns, latest_ns);
        }
        annotation.time_ns = PTD_MAX(annotation.time_ns, earliest_ns);
        return add_part(layout, (ptd_part){ .annotation = annotation }, 1);
}

static int arrange(ptd_chunk_layout *layout, const ptd_chunk *chunk) {
        const ptd_annotation *annotations = layout->timeline->annotations.items;
        uint32_t slice = chunk->slice - chunk->track->lane->slices, annotation = chunk->end_annotation;
        size_t n_spans = layout->decoded ? layout->decoded->n_spans : 0;
        const ptd_span *spans = layout->decoded ? layout->decoded->spans : NULL;
        size_t first = PTD_BISECT(i, 0, n_spans, spans[i].envelope.end <= slice);
        int r = 0;

        for (size_t i = first; r == 0 && i < n_spans && spans[i].envelope.first <= slice; i++) {
                const ptd_span *span = &spans[i];
                uint64_t n_items = span->count + (span->end_tick - span->first_tick);

                if (slice < span->slices.first || slice >= span->slices.end)
                        continue;
                while (r == 0 && annotation > chunk->first_annotation &&
                       annotations[annotation - 1].time_ns <= span->from_ns)
                        r = add_annotation(layout, annotations[--annotation], span);
                if (r == 0)
                        r = add_part(layout, (ptd_part){ .span = span }, PTD_MAX(n_items, 1));
        }
        while (r == 0 && annotation > chunk->first_annotation)
                r = add_annotation(layout, annotations[--annotation], NULL);
        return r;
}

int ptd_layout_open(ptd_chunk_layout *layout, const ptd_timeline *timeline, ptd_cache *cache,
                    size_t number) {
        ptd_chunk chunk = timeline->chunks[number];
        const ptd_track *track = chunk.track;
        int r = 0;

        ptd_layout_close(layout, true);
        *layout = (ptd_chunk_layout){
                .timeline = timeline,
                .graph = &cache->jobs->engines->graph,
                .number = number,
                .timing = &timeline->tracks->timing,
                .first_id = ptd_chunk_first_id(number),
                .cpu = track->lane->cpu ? (int32_t) track->lane->cpu->id : -1,
                .parts = layout->parts,
                .interest = layout->interest,
        };
        ptd_chunk_bounds(&chunk, &layout->from_ns, &layout->until_ns);

        if (chunk.segment != PTD_NO_SEGMENT) {
                layout->slot = ptd_cache_hold(cache, &chunk, layout->interest);
                layout->decoded = layout->slot ? &layout->slot->decoded : NULL;
                r = layout->slot ? ptd_slot_wait(layout->slot) : -ENOMEM;
        }
        if (r == 0)
                r = arrange(layout, &chunk);
        if (r < 0)
                ptd_layout_close(layout, false);
        return r;
}

void ptd_layout_close(ptd_chunk_layout *layout, bool wanted_again) {
        if (layout->slot)
                ptd_slot_release(layout->slot, wanted_again);
        *layout = (ptd_chunk_layout){ .parts = layout->parts, .interest = layout->interest };
}

void ptd_layout_clear(ptd_chunk_layout *layout) {
        ptd_layout_close(layout, true);
        free(PTD_STEAL(layout->parts));
}
