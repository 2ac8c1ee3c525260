/* Corrects the stays of odd recordings from their packets, at the price of reading all of them. */
#include "lib/decode/model.h"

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

int ptd_track_tighten(ptd_track *track, const ptd_survey_options *options, ptd_survey *scratch) {
        PTD_AUTO(ptd_freep) uint64_t *marks_ns = calloc(track->n_stays + 1, sizeof(*marks_ns));
        ptd_index *index = &track->index;
        int r;

        if (!marks_ns || ptd_index_reach(index, SIZE_MAX) < 0)
                return -ENOMEM;

        for (size_t i = index->n_segments; i-- > 0;) {
                r = ptd_survey_read(scratch, options, index->stream->packets.data, &index->segments[i]);
                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, scratch->stretches, scratch->n_stretches) {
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

static int find_repeated_times(ptd_track *track, const ptd_survey_options *options, ptd_survey *scratch) {
        ptd_index *index = &track->index;

        if (ptd_index_reach(index, SIZE_MAX) < 0)
                return -ENOMEM;

        PTD_FOREACH(segment, index->segments, index->n_segments) {
                int r = ptd_survey_read(scratch, options, index->stream->packets.data, segment);

                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, scratch->stretches, scratch->n_stretches)
                        if (stretch->kind == PTD_STRETCH_CLOCK_JUMP)
                                ptd_track_note_repeat(
                                        track, ptd_timing_ns(index->timing, stretch->began.from),
                                        ptd_timing_ns(index->timing, stretch->jumped_from_tsc));
        }
        return 0;
}

int ptd_track_doubt_repeats(ptd_track *track, const ptd_survey_options *options, ptd_survey *scratch) {
        int r = find_repeated_times(track, options, scratch);

        PTD_FOREACH(stay, track->stays, track->n_stays)
                if (stay->until_ns >= track->repeated_from_ns && stay->from_ns <= track->repeated_until_ns)
                        stay->uncertain = stay->repeated = true;
        return r;
}
