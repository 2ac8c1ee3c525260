#include "lib/decode/owners/attribute.h"

/* With more time slices than this to choose from, their mappings are not compared. */
#define BY_CODE_LIMIT_SLICES 256

static uint32_t first_starting_after(const ptd_track *track, uint64_t time_ns) {
        return PTD_BISECT(i, 0, track->lane->n_slices, track->lane->slices[i].from_ns <= time_ns);
}

/* The time slices in [from_ns, until_ns), or at that moment if the two are equal. */
static ptd_slice_range slices_between(const ptd_track *track, uint64_t from_ns, uint64_t until_ns) {
        ptd_slice_range range = {
                .first = ptd_lane_first_ending_after(track->lane, from_ns),
                .end = first_starting_after(track, until_ns > from_ns ? until_ns - 1 : from_ns),
        };

        if (range.first >= range.end && range.first > 0 &&
            track->lane->slices[range.first - 1].until_ns == from_ns)
                return (ptd_slice_range){ range.first - 1, range.first };
        range.end = PTD_MAX(range.first, range.end);
        return range;
}

static uint64_t within(const ptd_segment *segment, uint64_t time_ns) {
        return PTD_MIN(PTD_MAX(time_ns, segment->from_ns), segment->until_ns);
}

static ptd_interval widest_ns(const ptd_timing *timing, ptd_interval tsc) {
        return ptd_timing_widen(
                timing, (ptd_interval){ ptd_timing_ns(timing, tsc.from), ptd_timing_ns(timing, tsc.until) });
}

ptd_slice_range ptd_track_slices_during(const ptd_track *track, const ptd_segment *segment,
                                        ptd_interval tsc) {
        const ptd_timing *timing = track->index.timing;
        ptd_interval ns;

        if (track->exclusive || track->untimed)
                return (ptd_slice_range){ 0, track->exclusive };
        ns = widest_ns(timing, tsc);
        return slices_between(track, within(segment, ns.from), within(segment, ns.until));
}

/* Whether the mappings prove that a time slice's thread did not run a stretch. */
static bool lacks_code(const ptd_time_slice *slice, const ptd_tracks *tracks, const ptd_stretch *stretch) {
        ptd_code_range range;

        if (!slice->thread || tracks->bundle->recording.lost_records > 0)
                return false;
        range = ptd_code_index_find(&tracks->code_index, slice->thread->process, stretch->address,
                                    slice->from_ns, slice->until_ns);
        return !range.file && !range.ambiguous;
}

/* With by_code, passes over those who had nothing mapped at the stretch's address. */
static ptd_ownership sole_owner(const ptd_track *track, const ptd_tracks *tracks, const ptd_stretch *stretch,
                                bool by_code, ptd_slice_range *range) {
        const ptd_time_slice *owner = NULL;

        for (uint32_t i = range->first; i < range->end;
             i = by_code ? i + 1 : track->lane->slices[i].next_owner) {
                const ptd_time_slice *slice = &track->lane->slices[i];

                if (slice->uncertain)
                        return PTD_OWNER_UNKNOWN;
                if (by_code && lacks_code(slice, tracks, stretch))
                        continue;
                if (owner && (owner->thread != slice->thread || owner->visit != slice->visit))
                        return PTD_OWNER_UNKNOWN;
                if (!owner)
                        owner = slice;
        }

        if (!owner)
                return PTD_OWNER_UNKNOWN;
        range->first = owner - track->lane->slices;
        range->end = range->first + 1;
        return owner->thread ? PTD_OWNER_NAMED : PTD_OWNER_FOREIGN;
}

/* Where the clock jumped back, a stretch may be earlier than it reads, and its offset may be in doubt.
 * Nobody else must have run between. */
static bool is_contested(const ptd_track *track, const ptd_segment *segment, const ptd_stretch *stretch,
                         uint64_t tsc, const ptd_time_slice *owner) {
        uint64_t placed_ns = within(segment, ptd_timing_ns(track->index.timing, tsc));
        ptd_interval ns = widest_ns(track->index.timing, (ptd_interval){ tsc, tsc });
        ptd_slice_range range;

        if (stretch->rewound_tsc != 0 && stretch->rewound_tsc < tsc)
                placed_ns = PTD_MIN(placed_ns, ptd_timing_ns(track->index.timing, stretch->rewound_tsc));
        if (ns.from == placed_ns && ns.until == placed_ns)
                return false;

        range = slices_between(track, PTD_MIN(ns.from, placed_ns), PTD_MAX(ns.until, placed_ns));
        for (uint32_t i = range.first; i < range.end; i = track->lane->slices[i].next_owner)
                if (track->lane->slices[i].thread != owner->thread)
                        return true;
        return false;
}

static bool is_misdated(const ptd_segment *segment, const ptd_stretch *stretch) {
        return segment->dating == PTD_MISDATED ||
               (segment->dating == PTD_DATED_AFTER_JUMP && stretch->rewound_tsc != 0);
}

/* A stretch that falls between two time slices may belong to either. */
static ptd_slice_range neighbours(const ptd_track *track, const ptd_segment *segment,
                                  ptd_slice_range range) {
        if (range.first > 0 && track->lane->slices[range.first - 1].until_ns >= segment->from_ns)
                range.first--;
        if (range.end < track->lane->n_slices && track->lane->slices[range.end].from_ns <= segment->until_ns)
                range.end++;
        return range;
}

ptd_ownership ptd_track_attribute(const ptd_track *track, const ptd_tracks *tracks,
                                  const ptd_segment *segment, const ptd_stretch *stretch,
                                  ptd_slice_range *ret) {
        ptd_interval when = stretch->began;
        ptd_ownership ownership;

        if (stretch->running_tsc != 0)
                when = (ptd_interval){ stretch->running_tsc, stretch->running_tsc };

        *ret = ptd_track_slices_during(track, segment, when);
        /* The first PSB after a switch is older than the switch's record. */
        if (ret->first == ret->end)
                *ret = ptd_track_slices_during(track, segment,
                                               (ptd_interval){ stretch->began.from, stretch->ended.until });

        if (ret->first == ret->end && !track->untimed) {
                *ret = neighbours(track, segment, *ret);
                return PTD_OWNER_UNKNOWN;
        }

        ownership = sole_owner(track, tracks, stretch, false, ret);
        if (ownership == PTD_OWNER_UNKNOWN && ret->end - ret->first <= BY_CODE_LIMIT_SLICES)
                ownership = sole_owner(track, tracks, stretch, true, ret);
        if (ownership == PTD_OWNER_NAMED && !track->exclusive &&
            is_contested(track, segment, stretch, when.from, &track->lane->slices[ret->first])) {
                /* The time slices of this segment that it may really have run in. */
                ret->first = ptd_track_slices_during(
                                     track, segment,
                                     (ptd_interval){ PTD_MIN(stretch->rewound_tsc, when.from), when.from })
                                     .first;
                return PTD_OWNER_UNKNOWN;
        }
        return is_misdated(segment, stretch) ? PTD_OWNER_UNKNOWN : ownership;
}

static bool is_near_pause(const ptd_tracks *tracks, uint64_t time_ns) {
        return ptd_pause_index_around(&tracks->schedule.pauses, time_ns, time_ns).count > 0;
}

bool ptd_track_contradicts(const ptd_track *track, const ptd_tracks *tracks, const ptd_stretch *stretch) {
        const ptd_timing *timing = track->index.timing;
        uint64_t end_ns = tracks->bundle->recording.end_ns, from_ns, until_ns;
        const ptd_time_slice *slice;
        uint32_t number;

        if (!ptd_stretch_runs_user_code(stretch) || track->untimed)
                return false;
        from_ns = ptd_timing_ns(timing, stretch->running_tsc) + timing->doubt_ns;
        until_ns = ptd_timing_ns(timing, stretch->ended.from) - timing->doubt_ns;
        if (end_ns != 0 && from_ns > end_ns &&
            from_ns - end_ns > PTD_RECORDING_MARGIN_NS + 2 * timing->doubt_ns)
                return true;

        number = ptd_lane_first_ending_after(track->lane, from_ns);
        if (number == track->lane->n_slices || until_ns <= from_ns)
                return false;
        /* At a pause the daemon makes switches up, and their times are guesses. */
        slice = &track->lane->slices[number];
        return slice->switched_out && !slice->uncertain && slice->until_ns < until_ns &&
               !is_near_pause(tracks, slice->until_ns);
}
