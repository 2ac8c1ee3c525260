/* Checks the stays of a track against the clock in its packets, at the price of surveying those. */
#include "lib/decode/timeline/model.h"

/* For each stay, the first timestamp since the stay before, if tracing was off then. */
#define UNMARKED PTD_NEVER

static void note_timestamp(const ptd_track *track, uint64_t *marks_ns, uint64_t tsc, bool tracing) {
        uint64_t time_ns = ptd_timing_ns(track->index.timing, tsc);
        uint32_t stay = ptd_track_first_ending_after(track, time_ns);

        if (tsc != 0 && stay < track->n_stays && marks_ns[stay] == 0)
                marks_ns[stay] = tracing ? UNMARKED : time_ns;
}

static bool all_marked(const ptd_track *track, const uint64_t *marks_ns) {
        size_t marked = 0, silent = 0;

        for (size_t i = 0; i < track->n_stays; i++) {
                if (!track->stays[i].thread || track->stays[i].from_ns < track->head.time_ns)
                        continue;
                if (marks_ns[i] == UNMARKED)
                        return false;
                marked += marks_ns[i] != 0;
                silent += marks_ns[i] == 0;
        }
        /* A stay without any timestamp may have been spent in the kernel, but few are. */
        return silent * 4 <= marked;
}

int ptd_track_tighten(ptd_trace *trace, ptd_track *track) {
        PTD_AUTO(ptd_freep) uint64_t *marks_ns = calloc(track->n_stays + 1, sizeof(*marks_ns));
        ptd_index *index = &track->index;

        if (!marks_ns || ptd_index_reach(index, SIZE_MAX) < 0)
                return -ENOMEM;

        for (size_t i = index->n_segments; i-- > 0;) {
                const ptd_survey *survey;
                int r = ptd_trace_survey(trace, track, i, &survey);

                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, survey->stretches, survey->n_stretches) {
                        note_timestamp(track, marks_ns, stretch->restart_tsc, false);
                        note_timestamp(track, marks_ns, stretch->began.from, stretch->from_psb);
                }
        }

        /* One timestamp alone could have come in the middle of a stay. That every stay has one before any
         * other shows that tracing was restarted for each. */
        if (!all_marked(track, marks_ns))
                return 0;
        for (size_t i = 0; i < track->n_stays; i++)
                if (marks_ns[i] != UNMARKED && !track->stays[i].uncertain && track->stays[i].from_ns != 0)
                        track->stays[i].from_ns = PTD_MAX(track->stays[i].from_ns, marks_ns[i]);
        return 0;
}

static int find_repeated_times(ptd_trace *trace, ptd_track *track) {
        ptd_index *index = &track->index;

        if (ptd_index_reach(index, SIZE_MAX) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < index->n_segments; i++) {
                const ptd_survey *survey;
                int r = ptd_trace_survey(trace, track, i, &survey);

                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, survey->stretches, survey->n_stretches)
                        if (stretch->kind == PTD_STRETCH_CLOCK_JUMP)
                                ptd_track_note_repeat(
                                        track, ptd_timing_ns(index->timing, stretch->began.from),
                                        ptd_timing_ns(index->timing, stretch->jumped_from_tsc));
        }
        return 0;
}

int ptd_track_doubt_repeats(ptd_trace *trace, ptd_track *track) {
        int r = find_repeated_times(trace, track);

        PTD_FOREACH(stay, track->stays, track->n_stays)
                if (stay->until_ns >= track->repeated_from_ns && stay->from_ns <= track->repeated_until_ns)
                        stay->uncertain = stay->repeated = true;
        return r;
}

/* The time just after a survey's last jump. */
static uint64_t last_jump_ns(const ptd_track *track, const ptd_survey *survey) {
        uint64_t tsc = 0;

        PTD_FOREACH(stretch, survey->stretches, survey->n_stretches)
                if (stretch->kind == PTD_STRETCH_CLOCK_JUMP)
                        tsc = stretch->began.from;
        return ptd_timing_ns(track->index.timing, tsc);
}

/* When someone else than the first thread came, or may have. */
static uint64_t first_shared_ns(const ptd_track *track) {
        PTD_FOREACH(stay, track->stays, track->n_stays)
                if (stay->thread != track->stays[0].thread || stay->uncertain)
                        return stay->from_ns;
        return PTD_NEVER;
}

/* Where the TSC jumps back and the switch records do not, the kernel has changed its conversion, and the
 * bundle's is wrong for all that came before. That does no harm if only one thread had run by then. */
int ptd_track_check_clock(ptd_trace *trace, ptd_track *track, size_t number) {
        while (track->checked_segments <= number && track->checked_segments < track->index.n_segments) {
                ptd_segment *segment = &track->index.segments[track->checked_segments];
                const ptd_survey *survey;
                uint64_t jump_ns;
                int r;

                if (track->misdated_until_ns != 0) {
                        segment->dating = PTD_MISDATED;
                        track->checked_segments++;
                        continue;
                }

                r = ptd_trace_survey(trace, track, track->checked_segments, &survey);
                if (r < 0)
                        return r;
                track->checked_segments++;
                if (!survey->clock_jumped)
                        continue;

                jump_ns = last_jump_ns(track, survey);
                if (jump_ns <= first_shared_ns(track))
                        track->checked_segments = SIZE_MAX;
                else {
                        track->misdated_until_ns = jump_ns;
                        segment->dating = PTD_DATED_AFTER_JUMP;
                }
        }
        return 0;
}
