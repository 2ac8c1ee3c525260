#include "lib/decode/flow/segment.h"

#include "lib/decode/owners/refine.h"

/* To judge a CPU's habit: how many segments are read at most, how many prompt targets are enough to stop at,
 * and how many must have come with no deferred one. */
#define HABIT_SEGMENTS 32
#define HABIT_PLENTY 256
#define HABIT_MINIMUM 32

ptd_decoder *ptd_decoder_new(ptd_engines *engines) {
        ptd_decoder *w = calloc(1, sizeof(*w));

        if (!w)
                return NULL;
        w->engines = engines;
        for (size_t i = 1; i < PTD_ELEMENTS(w->walker.frames); i++)
                w->walker.frames[i].depth = i - 1;
        w->view.code_index = &engines->tracks->code_index;
        w->reference.config = &engines->ipt_config;
        w->walker.graph = w->builder.graph = &engines->graph;
        w->reference.builder = w->walker.builder = w->walker.judge.builder = &w->builder;
        w->reference.guards = w->walker.guards = &engines->guards;
        w->reference.parsed = w->walker.parsed = &w->parsed;
        w->reference.view = w->walker.view = w->walker.judge.view = &w->view;
        w->reference.returns = w->walker.returns = &w->returns;
        w->reference.deferral = w->walker.deferral = &w->deferral;
        return w;
}

void ptd_decoder_free(ptd_decoder *decoder) {
        if (!decoder)
                return;
        ptd_parsed_clear(&decoder->parsed);
        ptd_reference_clear(&decoder->reference);
        free(decoder);
}

static int parse(const ptd_pass *pass) {
        static const ptd_section whole = {};
        const ptd_section *section = pass->section ?: &whole;

        pass->decoder->deferral = (ptd_deferral){};
        return ptd_parse_between(&pass->decoder->parsed, &pass->decoder->engines->tracks->parse_options,
                                 pass->track->index.stream->packets.data, pass->segment, &section->entrance,
                                 section->end_offset);
}

/* Falls back to libipt if need be. Returns what the pass does. */
static int decode(ptd_pass pass) {
        const ptd_guards *guards = &pass.decoder->engines->guards;
        bool wants_fast = pass.fast;
        int r = parse(&pass);

        if (r < 0)
                return r;

        pass.fast &= !pass.decoder->parsed.unusual &&
                     PTD_MIN(guards->loop_threshold, guards->run_limit) > PTD_WALKER_GUARD_MARGIN;
        r = ptd_pass_run(&pass);
        if (r == -EAGAIN) {
                pass.fast = false;
                r = parse(&pass) ?: ptd_pass_run(&pass);
        }
        pass.out->fell_back = wants_fast && !pass.fast;
        return r;
}

/* Adds what the end of a track shows. It has an index of its own, since any job may ask. */
static int examine_track(ptd_decoder *decoder, const ptd_track *track, unsigned *n_segments,
                         ptd_deferral *sum) {
        PTD_AUTO(ptd_decoded_clear) ptd_decoded_segment out = {};
        PTD_AUTO(ptd_index_clear) ptd_index index;
        int r = ptd_index_init(&index, track->index.stream, track->index.timing);

        for (size_t i = 0;
             r >= 0 && *n_segments < HABIT_SEGMENTS && !sum->seen && sum->n_prompt < HABIT_PLENTY;
             i++, ++*n_segments) {
                r = ptd_index_reach(&index, i);
                if (r <= 0)
                        break;
                r = decode((ptd_pass){ .decoder = decoder,
                                       .track = track,
                                       .segment = &index.segments[i],
                                       .out = &out,
                                       .fast = true,
                                       .resuming = PTD_RESUME_TRUST });
                sum->n_prompt += decoder->deferral.n_prompt;
                sum->seen |= decoder->deferral.seen;
        }
        return r == -ENOMEM ? r : 0;
}

static uint8_t *habit_of(const ptd_engines *engines, const ptd_track *track) {
        return &engines->habits[track->lane->cpu ? track - engines->tracks->items : 0];
}

/* No list says which CPUs defer, and the cores of one chip may differ, so the trace must show it. Jobs that
 * do this at the same time find the same. */
static int examine_habit(ptd_decoder *decoder, const ptd_track *track) {
        const ptd_tracks *tracks = decoder->engines->tracks;
        const ptd_track *first = track->lane->cpu ? track : tracks->items;
        size_t count = track->lane->cpu ? 1 : tracks->count;
        unsigned n_segments = 0;
        ptd_deferral sum = {};
        int r = 0;

        decoder->walker.counts_prompt = true;
        for (size_t i = 0; r == 0 && i < count; i++)
                r = examine_track(decoder, first + i, &n_segments, &sum);
        decoder->walker.counts_prompt = false;

        if (r == 0)
                __atomic_store_n(habit_of(decoder->engines, track),
                                 !sum.seen && sum.n_prompt >= HABIT_MINIMUM ? PTD_HABIT_PROMPT
                                                                            : PTD_HABIT_MAY_DEFER,
                                 __ATOMIC_RELAXED);
        return r;
}

static ptd_resuming resuming_on(const ptd_engines *engines, const ptd_track *track) {
        static const ptd_resuming by_habit[] = {
                [PTD_HABIT_UNEXAMINED] = PTD_RESUME_ASK,
                [PTD_HABIT_PROMPT] = PTD_RESUME_TRUST,
                [PTD_HABIT_MAY_DEFER] = PTD_RESUME_PROBE,
        };

        return by_habit[__atomic_load_n(habit_of(engines, track), __ATOMIC_RELAXED)];
}

int ptd_segment_decode(ptd_decoder *decoder, const ptd_track *track, const ptd_segment *segment,
                       ptd_decoded_segment *ret) {
        const ptd_engines *engines = decoder->engines;
        ptd_pass pass = { .decoder = decoder,
                          .track = track,
                          .segment = segment,
                          .out = ret,
                          .fast = engines->fast,
                          .resuming = resuming_on(engines, track) };
        int r = decode(pass);

        if (r == -EINPROGRESS) {
                r = examine_habit(decoder, track);
                pass.resuming = resuming_on(engines, track);
                r = r ?: decode(pass);
        }
        /* A thread's own stream may have moved to a core of another kind. */
        if (r > 0) {
                pass.resuming = PTD_RESUME_PROBE;
                r = decode(pass);
        }
        if (r < 0)
                return r;

        ret->sections.probes = pass.resuming == PTD_RESUME_PROBE;
        ret->clock_in_doubt = !ret->path.keep && !track->exclusive &&
                              (decoder->parsed.clock_jumped || track->misdated_until_ns != 0 ||
                               ptd_track_contradicts_segment(track, engines->tracks, &decoder->parsed));
        return ptd_decoded_finish(ret, &decoder->parsed);
}

int ptd_section_decode(ptd_decoder *decoder, const ptd_track *track, const ptd_segment *segment,
                       const ptd_sections *sections, const ptd_section *section, ptd_decoded_segment *ret) {
        int r = decode((ptd_pass){
                .decoder = decoder,
                .track = track,
                .segment = segment,
                .sections = sections,
                .section = section,
                .out = ret,
                .fast = !sections->by_libipt,
                .resuming = sections->probes ? PTD_RESUME_PROBE : PTD_RESUME_TRUST,
        });

        return r < 0 ? r : ptd_decoded_finish(ret, &decoder->parsed);
}
