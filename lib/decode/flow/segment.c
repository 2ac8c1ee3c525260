#include "lib/decode/flow/segment.h"

/* Shorter sections would cost more memory than they save time. */
#define SECTION_MIN_BYTES 256

typedef struct driver {
        ptd_decoder *decoder;
        const ptd_track *track;
        const ptd_segment *segment;
        const ptd_sections *sections;
        const ptd_section *section; /* the one to decode, or NULL for the whole segment */
        ptd_decoded_segment *out;
        bool fast;

        const ptd_stretch *stretch;
        ptd_span common; /* what the spans of that stretch share */
        size_t accounted_bytes;
        bool synced;   /* the sync point has its event */
        bool unbroken; /* the engine followed the last stretch to its end */
        bool diverted;

        bool cuts;                         /* the segment is being cut into sections */
        const ptd_scheduled_thread *owner; /* the first in the last section */
        uint32_t end_slice;                /* of all that the spans so far concern */
} driver;

void ptd_decoded_clear(ptd_decoded_segment *decoded) {
        ptd_path_clear(&decoded->path);
        ptd_sections_clear(&decoded->sections);
        free(decoded->spans);
        free(decoded->ticks);
        *decoded = (ptd_decoded_segment){};
}

size_t ptd_decoded_memory_bytes(const ptd_decoded_segment *decoded) {
        return decoded->path.steps_capacity * sizeof(ptd_path_step) + decoded->n_spans * sizeof(ptd_span) +
               decoded->ticks_capacity * sizeof(ptd_tick);
}

ptd_decoder *ptd_decoder_new(ptd_engines *engines) {
        ptd_decoder *w = calloc(1, sizeof(*w));

        if (!w)
                return NULL;
        w->engines = engines;
        w->view.code_index = &engines->tracks->code_index;
        w->reference.config = &engines->ipt_config;
        w->walker.graph = &engines->graph;
        w->reference.guards = w->walker.guards = &engines->guards;
        w->reference.parsed = w->walker.parsed = &w->parsed;
        w->reference.view = w->walker.view = &w->view;
        w->reference.returns = w->walker.returns = &w->returns;
        return w;
}

void ptd_decoder_free(ptd_decoder *decoder) {
        if (!decoder)
                return;
        ptd_parsed_clear(&decoder->parsed);
        ptd_reference_clear(&decoder->reference);
        free(decoder);
}

static const ptd_span *last_span(const driver *d) {
        return d->out->n_spans > 0 ? &d->out->spans[d->out->n_spans - 1] : NULL;
}

static const ptd_section *last_section(const driver *d) {
        static const ptd_section first = {};
        const ptd_sections *sections = &d->out->sections;

        return sections->count > 0 ? &sections->items[sections->count - 1] : &first;
}

static void stop_cutting(driver *d) {
        ptd_sections_clear(&d->out->sections);
        d->cuts = false;
}

static ptd_span *add_span(driver *d) {
        ptd_span *span = PTD_APPEND(d->out->spans, d->out->n_spans);
        ptd_slice_range slices = d->common.slices;

        if (!span)
                return NULL;

        if (slices.first < slices.end) {
                d->end_slice = PTD_MAX(d->end_slice, slices.end);
                /* Only a clock that falters leads back across a cut. */
                if (slices.first < last_section(d)->first_slice)
                        stop_cutting(d);
        }
        *span = d->common;
        span->envelope.end = d->end_slice;
        d->common.bytes = 0;
        return span;
}

static int add_mark(driver *d, ptd_item_kind kind, unsigned code, uint64_t address, const char *cause) {
        ptd_span *span = add_span(d);

        if (!span)
                return -ENOMEM;
        span->kind = kind;
        span->code = code;
        span->address = address;
        span->cause = cause;
        span->position = d->out->path.position;
        return 0;
}

/* Passes the ticks that come before a decision. */
static void pass_ticks(driver *d, uint32_t decision) {
        d->common.first_tick = d->common.end_tick =
                ptd_parsed_tick_at(&d->decoder->parsed, d->stretch, decision);
}

static int follow_run(driver *d, ptd_run *run) {
        ptd_segment_path *path = &d->out->path;
        uint64_t position = path->position;
        size_t first_step = path->n_steps;
        ptd_span *span;
        int r;

        if (!run->continues)
                d->decoder->returns.depth = 0;
        pass_ticks(d, run->decision);
        r = d->fast ? ptd_walker_run(&d->decoder->walker, run, path)
                    : ptd_reference_run(&d->decoder->reference, run, path);
        /* Among deferred targets, damage may have led libipt to other returns than were recorded. */
        if (run->fault == PTD_FAULT_BAD_TRACE && d->decoder->reference.deferred)
                stop_cutting(d);
        if (r < 0 || path->position == position)
                return r;

        span = add_span(d);
        if (!span)
                return -ENOMEM;
        pass_ticks(d, run->decision);
        span->kind = PTD_ITEM_INSTRUCTION;
        span->opens = PTD_EXCHANGE(d->diverted, false);
        span->closes = d->stretch->end == PTD_ENDS_OPEN;
        span->first_step = first_step;
        span->end_step = path->n_steps;
        span->end_tick = d->common.first_tick;
        span->position = position;
        span->count = path->position - position;
        span->address = run->address;
        return 0;
}

/* A deferred target comes after the TNT bits of branches beyond it, so it marks no place in the trace. */
static bool may_be_deferred(const driver *d, const ptd_run *run) {
        bool after_tnt = run->decision - d->stretch->first_decision > run->target - d->stretch->first_target;

        return after_tnt &&
               (d->decoder->engines->may_defer_targets || (!d->fast && d->decoder->reference.deferred));
}

/* After code that cannot be read, the next target in the trace is certain, and so is all that follows it
 * but for returns to calls made before. */
static bool resume(driver *d, ptd_run *run) {
        const ptd_parsed_segment *parsed = &d->decoder->parsed;

        if (run->fault != PTD_FAULT_MISSING_CODE && run->fault != PTD_FAULT_BAD_INSTRUCTION)
                return false;

        while (run->decision < d->stretch->end_decision) {
                if (parsed->decisions[run->decision++] != PTD_DECISION_TARGET)
                        continue;

                uint64_t address = parsed->targets[run->target++];
                if (may_be_deferred(d, run))
                        return false;
                const ptd_code_range *range = ptd_code_view_find(&d->decoder->view, address);
                if (range->code || range->ambiguous) {
                        run->address = address;
                        run->fault = PTD_FAULT_NONE;
                        run->continues = false;
                        return true;
                }
        }
        return false;
}

static int add_stop(driver *d) {
        const ptd_stretch *stretch = d->stretch;

        d->common.first_tick = d->common.end_tick = stretch->end_tick;
        d->diverted = stretch->end == PTD_ENDS_DIVERTED;
        if (stretch->end == PTD_ENDS_INTERRUPTED)
                return add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_DISABLED_HARDWARE, stretch->end_address, NULL);
        if (stretch->end == PTD_ENDS_FAR_BRANCH || stretch->end == PTD_ENDS_FILTERED)
                return add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_DISABLED_SOFTWARE, stretch->end_address, NULL);
        return 0;
}

static int follow_stretch(driver *d) {
        const ptd_stretch *stretch = d->stretch;
        const ptd_time_slice *slice = &d->track->lane->slices[d->common.slices.first];
        ptd_run run = {
                .stretch = stretch,
                .address = stretch->address,
                .decision = stretch->first_decision,
                .target = stretch->first_target,
                .continues = stretch->follows && d->unbroken,
        };
        /* The way to the end counts as one more. */
        uint64_t n_decisions = stretch->end_decision - stretch->first_decision + 1, unused = n_decisions;
        uint64_t bytes = d->common.bytes;
        int r;

        /* What the thread cannot have seen while it was off the CPU does not count. */
        d->common.until_ns = PTD_MAX(d->common.from_ns, PTD_MIN(d->common.until_ns, slice->until_ns));
        ptd_code_view_set(&d->decoder->view, slice->thread->process, d->common.from_ns, d->common.until_ns);

        if (!PTD_EXCHANGE(d->synced, true) && add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_SYNC_POINT,
                                                       stretch->from_psb ? stretch->address : 0, NULL) < 0)
                return -ENOMEM;

        do {
                uint32_t first_decision = run.decision;

                r = follow_run(d, &run);
                unused -= run.decision - first_decision + (run.fault == PTD_FAULT_NONE);
                if (r == 0 && run.fault != PTD_FAULT_NONE)
                        r = add_mark(d, PTD_ITEM_ERROR, run.fault, run.fault_address, run.cause);
                if (r < 0)
                        return r;
                d->unbroken = run.fault == PTD_FAULT_NONE;
        } while (resume(d, &run));

        d->out->undecoded_bytes += bytes * unused / n_decisions;

        return add_stop(d);
}

static int skip_unattributed(driver *d) {
        const ptd_span *last = last_span(d);

        d->out->unattributed_stretches++;
        d->out->unattributed_bytes += PTD_EXCHANGE(d->common.bytes, 0);

        if (last && last->kind == PTD_ITEM_ERROR && last->code == PTD_FAULT_UNATTRIBUTED &&
            last->slices.first == d->common.slices.first && last->slices.end == d->common.slices.end)
                return 0;
        return add_mark(d, PTD_ITEM_ERROR, PTD_FAULT_UNATTRIBUTED, 0,
                        "the clock is too coarse, or switch records are missing, to tell which thread ran");
}

/* Whether the spans from this stretch on need nothing from those before, and concern other time slices. */
static bool can_cut(const driver *d) {
        const ptd_stretch *stretch = d->stretch;
        uint64_t earliest_tsc = PTD_MAX(stretch->began.from, stretch->running_tsc);
        uint32_t slice = d->common.slices.first;

        return stretch->entrance != 0 && !d->diverted && last_span(d)->kind != PTD_ITEM_INSTRUCTION &&
               d->end_slice <= slice &&
               ptd_lane_first_ending_after(d->track->lane,
                                           ptd_timing_ns(d->track->index.timing, earliest_tsc)) == slice;
}

static int cut_if_thread_changes(driver *d) {
        const ptd_scheduled_thread *thread = d->track->lane->slices[d->common.slices.first].thread;
        ptd_decoder *w = d->decoder;

        d->owner = d->owner ?: thread;
        if (thread == d->owner ||
            d->stretch->offset - last_section(d)->entrance.offset < SECTION_MIN_BYTES || !can_cut(d))
                return 0;

        d->owner = thread;
        return ptd_sections_cut(&d->out->sections,
                                (ptd_section){
                                        .entrance = w->parsed.entrances[d->stretch->entrance - 1],
                                        .first_slice = d->common.slices.first,
                                        .deferred = !d->fast && w->reference.deferred,
                                },
                                &w->returns, &w->engines->graph);
}

static int decode_traced(driver *d) {
        d->common.bytes = d->stretch->end_offset - d->accounted_bytes;
        d->accounted_bytes = d->stretch->end_offset;

        switch (ptd_track_attribute(d->track, d->decoder->engines->tracks, d->segment, d->stretch,
                                    &d->common.slices)) {
        case PTD_OWNER_NAMED:
                return d->cuts && cut_if_thread_changes(d) < 0 ? -ENOMEM : follow_stretch(d);
        case PTD_OWNER_FOREIGN:
                d->unbroken = false;
                d->out->foreign_bytes += d->common.bytes;
                return 0;
        default:
                d->unbroken = false;
                return skip_unattributed(d);
        }
}

/* Trace was lost until the next stretch, which concerns everyone who ran meanwhile. */
static int add_loss(driver *d, ptd_item_kind kind, unsigned code, const char *cause) {
        const ptd_parsed_segment *parsed = &d->decoder->parsed;
        ptd_interval lost = { d->stretch->began.from, PTD_NEVER };
        const ptd_span *last = last_span(d);

        if (d->stretch + 1 < parsed->stretches + parsed->n_stretches)
                lost.until = d->stretch[1].began.until;
        else if (kind == PTD_ITEM_ERROR)
                d->out->undecoded_bytes += parsed->size - d->accounted_bytes;
        d->common.slices = ptd_track_slices_during(d->track, d->segment, lost);
        return add_mark(d, kind, code, last && last->kind == PTD_ITEM_INSTRUCTION ? last->address : 0,
                        cause);
}

static int add_clock_jump(driver *d) {
        const ptd_span *last = last_span(d);

        if (last) {
                /* It may lie within the stretch before, but is told after it. */
                d->common.slices = last->slices;
                d->common.first_tick = d->common.end_tick = PTD_MAX(d->common.first_tick, last->end_tick);
        } else
                d->common.slices = ptd_track_slices_during(d->track, d->segment, d->stretch->began);
        return add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_CLOCK_JUMPED_BACK, 0, "the TSC jumped back");
}

static int decode_stretch(driver *d, const ptd_stretch *stretch) {
        const ptd_timing *timing = d->track->index.timing;
        uint64_t until_ns = ptd_timing_ns(timing, stretch->ended.until);

        d->stretch = stretch;
        d->common = (ptd_span){
                .first_tick = stretch->first_tick,
                .end_tick = stretch->first_tick,
                .from_ns = ptd_timing_ns(timing, stretch->began.from),
                .until_ns = until_ns != 0 ? until_ns : PTD_NEVER,
        };

        switch (stretch->kind) {
        case PTD_STRETCH_TRACED:
                return decode_traced(d);
        case PTD_STRETCH_OVERFLOW:
                return add_loss(d, PTD_ITEM_EVENT, PTD_EVENT_OVERFLOW,
                                "the CPU made trace faster than it could store it");
        case PTD_STRETCH_DAMAGE:
                return add_loss(d, PTD_ITEM_ERROR, PTD_FAULT_BAD_TRACE, stretch->cause);
        default:
                return add_clock_jump(d);
        }
}

/* Puts the driver where it stood when it cut the section off. */
static void enter_section(driver *d) {
        d->synced = d->unbroken = true;
        d->decoder->reference.deferred = d->section->deferred;
        ptd_sections_recall(d->sections, d->section, &d->decoder->returns);
}

static int decode_with(driver d, bool fast) {
        ptd_decoder *w = d.decoder;
        ptd_decoded_segment *out = d.out;
        int r = 0;

        d.fast = fast;
        d.cuts = out->path.keep && !d.section && !w->parsed.clock_jumped;
        w->returns.depth = w->returns.n_inherited = 0;
        out->n_spans = out->unattributed_stretches = out->unattributed_bytes = out->foreign_bytes =
                out->undecoded_bytes = 0;
        ptd_sections_clear(&out->sections);

        ptd_path_reset(&out->path, &w->parsed);
        if (!fast)
                r = ptd_reference_begin(&w->reference, d.track->index.timing);
        if (d.section && d.section->entrance.offset != 0)
                enter_section(&d);

        for (size_t i = 0; r == 0 && i < w->parsed.n_stretches; i++)
                r = decode_stretch(&d, &w->parsed.stretches[i]);

        out->sections.by_libipt = !fast;
        if (r == 0 && out->sections.count > 0)
                r = ptd_sections_finish(&out->sections, &w->returns, &w->engines->graph);
        return r;
}

/* The engine has placed those among the instructions. */
static void place_ticks_between_spans(ptd_decoded_segment *out) {
        uint32_t tick = 0;

        PTD_FOREACH(span, out->spans, out->n_spans) {
                for (; tick < span->first_tick; tick++)
                        out->ticks[tick].position = span->position;
                tick = PTD_MAX(tick, span->end_tick);
        }
        for (; tick < out->n_ticks; tick++)
                out->ticks[tick].position = out->path.position;
}

static int take_ticks(ptd_decoded_segment *out, const ptd_parsed_segment *parsed) {
        if (parsed->n_ticks >= out->ticks_capacity) {
                free(out->ticks);
                out->ticks = malloc((parsed->n_ticks + 16) * sizeof(*out->ticks));
                out->ticks_capacity = out->ticks ? parsed->n_ticks + 16 : 0;
                if (!out->ticks)
                        return -ENOMEM;
        }
        memcpy(out->ticks, parsed->ticks, parsed->n_ticks * sizeof(*out->ticks));
        out->n_ticks = parsed->n_ticks;
        return 0;
}

static void close_envelopes(ptd_decoded_segment *out) {
        uint32_t first = UINT32_MAX;

        for (size_t i = out->n_spans; i-- > 0;) {
                ptd_span *span = &out->spans[i];

                if (span->slices.first < span->slices.end)
                        first = PTD_MIN(first, span->slices.first);
                span->envelope.first = first;
        }
}

static int decode_parsed(driver d, bool wants_fast) {
        const ptd_guards *guards = &d.decoder->engines->guards;
        int r = -EAGAIN;

        if (wants_fast && !d.decoder->parsed.unusual &&
            PTD_MIN(guards->loop_threshold, guards->run_limit) > 2 * PTD_NODE_LIMIT_INSTRUCTIONS)
                r = decode_with(d, true);
        d.out->clock_jumped = d.decoder->parsed.clock_jumped;
        d.out->fell_back = wants_fast && r == -EAGAIN;
        if (r == -EAGAIN)
                r = decode_with(d, false);
        if (r == 0)
                r = take_ticks(d.out, &d.decoder->parsed);

        if (r == 0 && d.out->path.keep) {
                place_ticks_between_spans(d.out);
                close_envelopes(d.out);
        }
        return r;
}

int ptd_segment_decode(ptd_decoder *decoder, const ptd_track *track, const ptd_segment *segment,
                       ptd_decoded_segment *ret) {
        const ptd_engines *engines = decoder->engines;
        driver d = { .decoder = decoder, .track = track, .segment = segment, .out = ret };
        int r = ptd_parse_segment(&decoder->parsed, &engines->tracks->parse_options,
                                  track->index.stream->packets.data, segment);

        return r < 0 ? r : decode_parsed(d, engines->fast);
}

int ptd_section_decode(ptd_decoder *decoder, const ptd_track *track, const ptd_segment *segment,
                       const ptd_sections *sections, const ptd_section *section, ptd_decoded_segment *ret) {
        driver d = { .decoder = decoder,
                     .track = track,
                     .segment = segment,
                     .sections = sections,
                     .section = section,
                     .out = ret };
        int r = ptd_parse_between(&decoder->parsed, &decoder->engines->tracks->parse_options,
                                  track->index.stream->packets.data, segment, &section->entrance,
                                  section->end_offset);

        return r < 0 ? r : decode_parsed(d, !sections->by_libipt);
}
