#include "lib/decode/flow/pass.h"

#include "lib/base/bisect.h"
#include "lib/decode/flow/probe.h"

/* Shorter sections would cost more memory than they save time. */
#define SECTION_MIN_BYTES 256
/* Steps that take no decision, for a segment and for each of its bytes. Unrolled code needs some tens for a
 * byte. */
#define SPARE_STEPS (UINT64_C(1) << 20)
#define SPARE_STEPS_PER_BYTE 128

typedef struct driver {
        ptd_pass pass;
        ptd_decoder *decoder; /* these two as in the pass */
        ptd_decoded_segment *out;
        bool trusted; /* a target that may have been deferred */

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
        size_t first_step = path->n_steps, first_passage = path->n_passage_words;
        ptd_span *span;
        int r;

        if (!run->continues)
                d->decoder->returns.depth = 0;
        pass_ticks(d, run->decision);
        r = d->pass.fast ? ptd_walker_run(&d->decoder->walker, run, path)
                         : ptd_reference_run(&d->decoder->reference, run, path);
        if (run->fault == PTD_FAULT_BAD_TRACE && d->trusted)
                d->decoder->deferral.seen = true;
        /* A section would have all the spare steps to itself. */
        if (path->spare_steps == 0)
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
        span->first_passage = first_passage;
        span->end_step = path->n_steps;
        span->end_tick = d->common.first_tick;
        span->position = position;
        span->count = path->position - position;
        span->address = run->address;
        return 0;
}

/* The run stands just after a target. If that was deferred, some of the n_bits before end_bit come after it,
 * and are moved there. Returns 1 if its place is known. */
static int place_target(driver *d, ptd_run *run, uint32_t end_bit, unsigned n_bits) {
        ptd_decoder *decoder = d->decoder;
        uint8_t *decisions = decoder->parsed.decisions;
        int n_later;

        if (n_bits == 0)
                return 1;
        if (d->pass.resuming != PTD_RESUME_PROBE) {
                d->trusted = true;
                return d->pass.resuming == PTD_RESUME_TRUST ? 1 : -EINPROGRESS;
        }

        n_later = ptd_probe_deferred_bits(&decoder->parsed, &decoder->view, run, end_bit, n_bits);
        for (int i = 0; i < n_later; i++) {
                uint8_t bit = decisions[--end_bit];

                decisions[end_bit] = PTD_DECISION_TARGET;
                decisions[--run->decision] = bit & PTD_DECISION_TAKEN;
        }
        return n_later >= 0;
}

/* After code that cannot be read, the next target in the trace is certain, and so is all that follows it
 * but for returns to calls made before. Returns 1 if the run goes on. */
static int resume(driver *d, ptd_run *run) {
        const ptd_parsed_segment *parsed = &d->decoder->parsed;
        uint32_t first = run->decision, end_bit = 0;
        unsigned n_bits = 0;

        if (run->fault != PTD_FAULT_MISSING_CODE && run->fault != PTD_FAULT_BAD_INSTRUCTION)
                return 0;

        while (run->decision < d->stretch->end_decision) {
                uint32_t at = run->decision++;
                const ptd_code_range *range;
                int r;

                if (parsed->decisions[at] != PTD_DECISION_TARGET)
                        continue;
                if (at > first && parsed->decisions[at - 1] != PTD_DECISION_TARGET)
                        n_bits = ptd_decisions_bits_before(parsed->decisions, first, at, &end_bit);

                range = ptd_code_view_find(&d->decoder->view, parsed->targets[run->target++]);
                r = range->code || range->ambiguous ? place_target(d, run, end_bit, n_bits) : 0;
                if (r != 0) {
                        run->address = parsed->targets[run->target - 1];
                        run->fault = PTD_FAULT_NONE;
                        run->continues = false;
                        return r;
                }
        }
        return 0;
}

/* Whether a return may be among what lies between a failed run and the place at which decoding goes on. */
static bool may_hide_return(driver *d, const ptd_run *failed, const ptd_run *run, bool resumed) {
        const ptd_parsed_segment *parsed = &d->decoder->parsed;
        bool compressed = !d->decoder->view.code_index->bundle->recording.no_return_compression;

        for (uint32_t at = failed->decision; compressed && at < run->decision; at++)
                if ((parsed->decisions[at] & PTD_DECISION_MASK) == PTD_DECISION_TAKEN)
                        return true;
        for (uint32_t at = failed->target; at + resumed < run->target; at++) {
                const ptd_code_range *range = ptd_code_view_find(&d->decoder->view, parsed->targets[at]);

                if (range->code || range->ambiguous)
                        return true;
        }
        return false;
}

/* Where a JIT has named its code, a gap's last target tells which of its functions goes on to what follows.
 * That is often another one than the gap began in. */
static int mark_last_target(driver *d, const ptd_run *failed, const ptd_run *run) {
        const ptd_process *process = d->pass.track->lane->slices[d->common.slices.first].thread->process;
        uint64_t address;

        if (!process->perf_map.text.data || run->target - failed->target < 2)
                return 0;
        address = d->decoder->parsed.targets[run->target - 2];
        if (add_mark(d, PTD_ITEM_ERROR, PTD_FAULT_MISSING_CODE, address,
                     ptd_code_view_find(&d->decoder->view, address)->cause ?: failed->cause) < 0)
                return -ENOMEM;
        d->out->spans[d->out->n_spans - 1].contained = true;
        return 0;
}

/* resume(), for a run whose error, if it had one, is the last span. */
static int go_on(driver *d, ptd_run *run) {
        const ptd_run failed = *run;
        int r = resume(d, run);

        if (r < 0 || failed.fault != PTD_FAULT_MISSING_CODE || failed.address == 0 ||
            may_hide_return(d, &failed, run, r > 0))
                return r;
        d->out->spans[d->out->n_spans - 1].contained = true;
        return r > 0 ? mark_last_target(d, &failed, run) ?: r : 0;
}

/* Finds where a stretch can be followed from whose first target may be a deferred one. Returns 1 if it can.
 */
static int enter_at_target(driver *d, ptd_run *run) {
        const ptd_code_range *range = ptd_code_view_find(&d->decoder->view, run->address);
        const char *cause =
                range->cause ?: "the trace does not tell which of its branches came after this point";
        int r;

        run->fault = PTD_FAULT_MISSING_CODE;
        r = resume(d, run);
        if (r < 0 || (r > 0 && run->target == d->stretch->first_target + 1))
                return r;
        return add_mark(d, PTD_ITEM_ERROR, PTD_FAULT_MISSING_CODE, d->stretch->address, cause) ?: r;
}

static int add_stop(driver *d) {
        const ptd_stretch *stretch = d->stretch;

        d->common.first_tick = d->common.end_tick = stretch->end_tick;
        d->diverted = stretch->end == PTD_ENDS_DIVERTED;
        if (stretch->end == PTD_ENDS_INTERRUPTED)
                return add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_DISABLED_HARDWARE, stretch->end_address, NULL);
        /* The way into the kernel has no address, unless the kernel is traced too. */
        if (stretch->end == PTD_ENDS_FILTERED && (int64_t) stretch->end_address >= 0)
                return add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_PAUSE, stretch->end_address,
                                "an address filter left it out");
        if (stretch->end == PTD_ENDS_FAR_BRANCH || stretch->end == PTD_ENDS_FILTERED)
                return add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_DISABLED_SOFTWARE, stretch->end_address, NULL);
        return 0;
}

/* No user code runs across an exec, however late the clock is read again. */
static uint64_t next_exec_ns(const driver *d, const ptd_process *process) {
        const ptd_timing *timing = d->pass.track->index.timing;
        uint64_t running_ns;
        size_t next;

        if (process->n_execs == 0 || !ptd_stretch_runs_user_code(d->stretch))
                return PTD_NEVER;
        running_ns = ptd_timing_ns(timing, d->stretch->running_tsc);
        next = PTD_BISECT(i, 0, process->n_execs, process->execs_ns[i] <= running_ns + timing->doubt_ns);
        return running_ns != 0 && next < process->n_execs ? process->execs_ns[next] - 1 : PTD_NEVER;
}

static int follow_stretch(driver *d) {
        const ptd_stretch *stretch = d->stretch;
        const ptd_time_slice *slice = &d->pass.track->lane->slices[d->common.slices.first];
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
        ptd_interval ns;
        int r;

        d->common.until_ns = PTD_MIN(d->common.until_ns, next_exec_ns(d, slice->thread->process));
        /* What the thread cannot have seen while it was off the CPU does not count. */
        d->common.until_ns = PTD_MAX(d->common.from_ns, PTD_MIN(d->common.until_ns, slice->until_ns));
        ns = ptd_timing_widen(d->pass.track->index.timing,
                              (ptd_interval){ d->common.from_ns, d->common.until_ns });
        ptd_code_view_set(&d->decoder->view, slice->thread->process, ns.from, ns.until);

        if (!PTD_EXCHANGE(d->synced, true) && add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_SYNC_POINT,
                                                       stretch->from_psb ? stretch->address : 0, NULL) < 0)
                return -ENOMEM;

        d->unbroken = false;
        for (r = stretch->repeats_target ? enter_at_target(d, &run) : 1; r > 0; r = go_on(d, &run)) {
                uint32_t first_decision = run.decision;

                r = follow_run(d, &run);
                unused -= run.decision - first_decision + (run.fault == PTD_FAULT_NONE);
                if (r == 0 && run.fault != PTD_FAULT_NONE)
                        r = add_mark(d, PTD_ITEM_ERROR, run.fault, run.fault_address, run.cause);
                if (r < 0)
                        return r;
                d->unbroken = run.fault == PTD_FAULT_NONE;
        }
        if (r < 0)
                return r;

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
               ptd_lane_first_ending_after(d->pass.track->lane, ptd_timing_ns(d->pass.track->index.timing,
                                                                              earliest_tsc)) == slice;
}

static int cut_if_thread_changes(driver *d) {
        const ptd_scheduled_thread *thread = d->pass.track->lane->slices[d->common.slices.first].thread;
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
                                },
                                &w->returns, &w->engines->graph);
}

static int decode_traced(driver *d) {
        d->common.bytes = d->stretch->end_offset - d->accounted_bytes;
        d->accounted_bytes = d->stretch->end_offset;

        switch (ptd_track_attribute(d->pass.track, d->decoder->engines->tracks, d->pass.segment, d->stretch,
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
        d->common.slices = ptd_track_slices_during(d->pass.track, d->pass.segment, lost);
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
                d->common.slices =
                        ptd_track_slices_during(d->pass.track, d->pass.segment, d->stretch->began);
        return add_mark(d, PTD_ITEM_EVENT, PTD_EVENT_CLOCK_JUMPED_BACK, 0, "the TSC jumped back");
}

static int decode_stretch(driver *d, const ptd_stretch *stretch) {
        const ptd_timing *timing = d->pass.track->index.timing;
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

        ptd_sections_recall(d->pass.sections, d->pass.section, &d->decoder->returns);
}

int ptd_pass_run(const ptd_pass *pass) {
        driver d = { .pass = *pass, .decoder = pass->decoder, .out = pass->out };
        ptd_decoder *w = d.decoder;
        ptd_decoded_segment *out = d.out;
        int r = 0;

        d.cuts = out->path.keep && !pass->section && !w->parsed.clock_jumped && !w->parsed.clock_wrapped;
        w->returns.depth = w->returns.n_inherited = 0;
        out->n_spans = out->unattributed_stretches = out->unattributed_bytes = out->foreign_bytes =
                out->undecoded_bytes = 0;
        ptd_sections_clear(&out->sections);

        ptd_path_reset(&out->path, &w->parsed,
                       PTD_MAX(SPARE_STEPS, PTD_MIN(w->engines->guards.run_limit, UINT32_MAX)) +
                               SPARE_STEPS_PER_BYTE * (pass->segment->end - pass->segment->offset));
        if (!pass->fast)
                r = ptd_reference_begin(&w->reference, pass->track->index.timing);
        if (pass->section && pass->section->entrance.offset != 0)
                enter_section(&d);

        for (size_t i = 0; r == 0 && i < w->parsed.n_stretches; i++)
                r = decode_stretch(&d, &w->parsed.stretches[i]);

        out->sections.by_libipt = !pass->fast;
        if (r == 0 && out->sections.count > 0)
                r = ptd_sections_finish(&out->sections, &w->returns, &w->engines->graph);
        return r < 0 ? r : d.trusted && w->deferral.seen;
}
