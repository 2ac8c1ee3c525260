#include "lib/decode/timeline/layout.h"

#include "lib/decode/timeline/model.h"

static uint64_t bounded(const ptd_layout *layout, uint64_t time_ns) {
        time_ns = PTD_MIN(PTD_MAX(time_ns, layout->from_ns), layout->until_ns);
        return time_ns == PTD_NEVER ? 0 : time_ns;
}

ptd_slope ptd_layout_slope(const ptd_layout *layout, uint32_t n_ticks) {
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
                slope.length_ns = PTD_MIN(until_ns - slope.from_ns, UINT64_C(1) << 62);
                slope.ns_per_instruction =
                        (double) (int64_t) slope.length_ns / (tick[1].position - tick->position);
        }
        return slope;
}

static uint64_t time_at(const ptd_layout *layout, uint32_t n_ticks, uint32_t position) {
        ptd_slope slope = ptd_layout_slope(layout, n_ticks);

        return ptd_slope_time_ns(&slope, position);
}

static int add_part(ptd_layout *layout, ptd_part part, uint64_t n_items) {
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

/* A note is shown at its own time, as far as the spans around it allow. */
static int add_note(ptd_layout *layout, ptd_note note, const ptd_span *next) {
        const ptd_part *last = layout->n_parts > 0 ? &layout->parts[layout->n_parts - 1] : NULL;
        uint64_t earliest_ns = bounded(layout, 0);

        if (last && last->span)
                earliest_ns =
                        time_at(layout, last->span->end_tick, last->span->position + last->span->count);
        else if (last)
                earliest_ns = last->note.time_ns;

        note.time_ns = note.time_ns == PTD_NEVER ? 0 : bounded(layout, note.time_ns);
        if (next) {
                uint64_t latest_ns = time_at(layout, next->first_tick, next->position);

                note.time_ns = PTD_MIN(note.time_ns, latest_ns);
        }
        note.time_ns = PTD_MAX(note.time_ns, earliest_ns);
        return add_part(layout, (ptd_part){ .note = note }, 1);
}

static int arrange(ptd_layout *layout, const ptd_piece *piece) {
        const ptd_note *notes = layout->thread->timeline.notes;
        uint32_t stay = piece->stay - piece->stay->track->stays, note = piece->end_note;
        size_t n_spans = layout->decoded ? layout->decoded->n_spans : 0;
        const ptd_span *spans = layout->decoded ? layout->decoded->spans : NULL;
        size_t first = PTD_BISECT(i, 0, n_spans, spans[i].envelope.end <= stay);
        int r = 0;

        for (size_t i = first; r == 0 && i < n_spans && spans[i].envelope.first <= stay; i++) {
                const ptd_span *span = &spans[i];
                uint64_t n_items = span->count + (span->end_tick - span->first_tick);

                if (stay < span->stays.first || stay >= span->stays.end)
                        continue;
                while (r == 0 && note > piece->first_note && notes[note - 1].time_ns <= span->from_ns)
                        r = add_note(layout, notes[--note], span);
                if (r == 0)
                        r = add_part(layout, (ptd_part){ .span = span }, PTD_MAX(n_items, 1));
        }
        while (r == 0 && note > piece->first_note)
                r = add_note(layout, notes[--note], NULL);
        return r;
}

int ptd_layout_open(ptd_layout *layout, ptd_thread *thread, size_t number) {
        ptd_piece piece = thread->timeline.pieces[number];
        const ptd_track *track = piece.stay->track;
        int r = 0;

        ptd_layout_close(layout, true);
        *layout = (ptd_layout){
                .thread = thread,
                .number = number,
                .timing = &thread->trace->timing,
                .first_id = ((UINT64_C(1) << PTD_PIECE_BITS) - 1 - number) << PTD_ORDINAL_BITS,
                .cpu = track->cpu ? (int32_t) track->cpu->id : -1,
                .parts = layout->parts,
        };
        ptd_piece_bounds(&piece, &layout->from_ns, &layout->until_ns);

        if (piece.segment != PTD_NO_SEGMENT) {
                layout->slot = ptd_cache_hold(thread->trace, &piece);
                layout->decoded = layout->slot ? &layout->slot->decoded : NULL;
                r = layout->slot ? ptd_slot_wait(layout->slot) : -ENOMEM;
        }
        if (r == 0)
                r = arrange(layout, &piece);
        if (r < 0)
                ptd_layout_close(layout, false);
        return r;
}

void ptd_layout_close(ptd_layout *layout, bool wanted_again) {
        if (layout->slot)
                ptd_slot_release(layout->slot, wanted_again);
        *layout = (ptd_layout){ .parts = layout->parts };
}

void ptd_layout_clear(ptd_layout *layout) {
        ptd_layout_close(layout, true);
        free(PTD_STEAL(layout->parts));
}
