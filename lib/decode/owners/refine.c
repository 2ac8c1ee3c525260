#include "lib/decode/owners/refine.h"

#include "lib/decode/owners/attribute.h"

/* For each time slice, the first timestamp since the time slice before, if tracing was off then. */
#define UNMARKED PTD_NEVER

static void mark_timestamp(const ptd_track *track, uint64_t *marks_ns, uint64_t tsc, bool tracing) {
        uint64_t time_ns = ptd_timing_ns(track->index.timing, tsc);
        uint32_t slice = ptd_lane_first_ending_after(track->lane, time_ns);

        if (tsc != 0 && slice < track->lane->n_slices && marks_ns[slice] == 0)
                marks_ns[slice] = tracing ? UNMARKED : time_ns;
}

static bool all_marked(const ptd_track *track, const uint64_t *marks_ns) {
        size_t marked = 0, silent = 0;

        for (size_t i = 0; i < track->lane->n_slices; i++) {
                if (!track->lane->slices[i].thread || track->lane->slices[i].from_ns < track->head.time_ns)
                        continue;
                if (marks_ns[i] == UNMARKED)
                        return false;
                marked += marks_ns[i] != 0;
                silent += marks_ns[i] == 0;
        }
        /* A time slice without any timestamp may have been spent in the kernel, but few are. */
        return silent * 4 <= marked;
}

int ptd_track_tighten(ptd_tracks *tracks, ptd_track *track) {
        PTD_AUTO(ptd_freep) uint64_t *marks_ns = calloc(track->lane->n_slices + 1, sizeof(*marks_ns));
        ptd_index *index = &track->index;

        if (!marks_ns || ptd_index_reach(index, SIZE_MAX) < 0)
                return -ENOMEM;

        for (size_t i = index->n_segments; i-- > 0;) {
                const ptd_parsed_segment *parsed;
                int r = ptd_tracks_parse(tracks, track, i, &parsed);

                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, parsed->stretches, parsed->n_stretches) {
                        mark_timestamp(track, marks_ns, stretch->restart_tsc, false);
                        mark_timestamp(track, marks_ns, stretch->began.from, stretch->from_psb);
                }
        }

        /* One timestamp alone could have come in the middle of a time slice. That every time slice has one
         * before any other shows that tracing was restarted for each. */
        if (!all_marked(track, marks_ns))
                return 0;
        for (size_t i = 0; i < track->lane->n_slices; i++)
                if (marks_ns[i] != UNMARKED && !track->lane->slices[i].uncertain &&
                    track->lane->slices[i].from_ns != 0)
                        track->lane->slices[i].from_ns =
                                PTD_MAX(track->lane->slices[i].from_ns, marks_ns[i]);
        return 0;
}

static int find_repeated_times(ptd_tracks *tracks, ptd_track *track) {
        ptd_index *index = &track->index;

        if (ptd_index_reach(index, SIZE_MAX) < 0)
                return -ENOMEM;

        for (size_t i = 0; i < index->n_segments; i++) {
                const ptd_parsed_segment *parsed;
                int r = ptd_tracks_parse(tracks, track, i, &parsed);

                if (r < 0)
                        return r;
                PTD_FOREACH(stretch, parsed->stretches, parsed->n_stretches)
                        if (stretch->kind == PTD_STRETCH_CLOCK_JUMP)
                                ptd_lane_add_repeat(track->lane,
                                                    ptd_timing_ns(index->timing, stretch->began.from),
                                                    ptd_timing_ns(index->timing, stretch->jumped_from_tsc));
        }
        return 0;
}

int ptd_track_doubt_repeats(ptd_tracks *tracks, ptd_track *track) {
        int r = find_repeated_times(tracks, track);

        PTD_FOREACH(slice, track->lane->slices, track->lane->n_slices)
                if (slice->until_ns >= track->lane->repeated_from_ns &&
                    slice->from_ns <= track->lane->repeated_until_ns)
                        slice->uncertain = slice->repeated = true;
        return r;
}

/* The time just after a parsed segment's last jump. */
static uint64_t last_jump_ns(const ptd_track *track, const ptd_parsed_segment *parsed) {
        uint64_t tsc = 0;

        PTD_FOREACH(stretch, parsed->stretches, parsed->n_stretches)
                if (stretch->kind == PTD_STRETCH_CLOCK_JUMP)
                        tsc = stretch->began.from;
        return ptd_timing_ns(track->index.timing, tsc);
}

/* When someone else than the first thread came, or may have. */
static uint64_t first_shared_ns(const ptd_track *track) {
        PTD_FOREACH(slice, track->lane->slices, track->lane->n_slices)
                if (slice->thread != track->lane->slices[0].thread || slice->uncertain)
                        return slice->from_ns;
        return PTD_NEVER;
}

bool ptd_track_contradicts_segment(const ptd_track *track, const ptd_tracks *tracks,
                                   const ptd_parsed_segment *parsed) {
        PTD_FOREACH(stretch, parsed->stretches, parsed->n_stretches)
                if (ptd_track_contradicts(track, tracks, stretch))
                        return true;
        return false;
}

/* Where the TSC jumps back and the switch records do not, or the two do not fit, the kernel has changed its
 * conversion, and the bundle's is wrong for all that came before. That does no harm if only one thread had
 * run by then. */
int ptd_track_check_clock(ptd_tracks *tracks, ptd_track *track, size_t number) {
        while (track->checked_segments <= number && track->checked_segments < track->index.n_segments) {
                ptd_segment *segment = &track->index.segments[track->checked_segments];
                const ptd_parsed_segment *parsed;
                uint64_t jump_ns;
                int r;

                if (track->misdated_until_ns != 0) {
                        segment->dating = PTD_MISDATED;
                        track->checked_segments++;
                        continue;
                }

                r = ptd_tracks_parse(tracks, track, track->checked_segments, &parsed);
                if (r < 0)
                        return r;
                track->checked_segments++;
                if (ptd_track_contradicts_segment(track, tracks, parsed)) {
                        track->misdated_until_ns = segment->until_ns;
                        segment->dating = PTD_MISDATED;
                        continue;
                }
                if (!parsed->clock_jumped)
                        continue;

                jump_ns = last_jump_ns(track, parsed);
                if (jump_ns <= first_shared_ns(track))
                        track->checked_segments = SIZE_MAX;
                else {
                        track->misdated_until_ns = jump_ns;
                        segment->dating = PTD_DATED_AFTER_JUMP;
                }
        }
        return 0;
}
