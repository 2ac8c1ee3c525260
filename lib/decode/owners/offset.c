/* User code runs only within time slices. Each stretch therefore allows some ranges of offsets, and the true
 * offset lies in all of them. */
#include "lib/decode/owners/offset.h"

#include "lib/decode/owners/attribute.h"

#define SAMPLE_TRACKS 8
/* Of each of those tracks: to see whether anything is amiss, and to find the offset. */
#define GLANCE_SEGMENTS 2
#define SEARCH_SEGMENTS 64
#define SEARCH_LIMIT_STEPS 20000000
/* Where nothing proves the clock wrong, so many switches must fit that chance cannot explain it. */
#define CONVINCING_SWITCHES 4
/* A switch keeps a CPU in the kernel for about this long, so a smaller error gives no stretch to another
 * thread. */
#define HARMLESS_NS 1000

typedef struct offset_range {
        int64_t first_ns, last_ns;
} offset_range;

typedef struct offset_search {
        ptd_tracks *tracks;
        ptd_track *sample[SAMPLE_TRACKS];
        size_t n_sample;

        bool proven, suspected; /* that the clock is off */
        uint64_t newest_ns;

        offset_range *ranges; /* that are still possible, in order */
        size_t n_ranges;
        uint64_t steps;

        uint64_t n_switches;
        uint32_t last_slice;
} offset_search;

typedef int (*stretch_fn)(offset_search *s, ptd_track *track, const ptd_stretch *stretch, bool is_newest);

static void offset_search_clear(offset_search *s) {
        free(s->ranges);
}

static uint64_t size_of(const ptd_track *track) {
        return track->index.stream->packets.size;
}

static void choose_longest_tracks(offset_search *s) {
        PTD_FOREACH(track, s->tracks->items, s->tracks->count) {
                size_t at = s->n_sample;

                if (track->untimed || !track->head.has_psb || track->lane->n_slices == 0 ||
                    track->lane->repeated_until_ns != 0)
                        continue;
                for (; at > 0 && size_of(s->sample[at - 1]) < size_of(track); at--)
                        if (at < SAMPLE_TRACKS)
                                s->sample[at] = s->sample[at - 1];
                if (at < SAMPLE_TRACKS)
                        s->sample[at] = track;
                s->n_sample = PTD_MIN(s->n_sample + 1, SAMPLE_TRACKS);
        }
}

/* Calls fn for the stretches of user code at the end of a track, the newest first, until it returns other
 * than 0. What came before a jump has another offset. */
static int each_stretch(offset_search *s, ptd_track *track, size_t n_segments, stretch_fn fn) {
        bool is_newest = true;

        for (size_t i = 0; i < n_segments; i++) {
                const ptd_parsed_segment *parsed;
                int r = ptd_index_reach(&track->index, i);

                if (r <= 0)
                        return r;
                r = ptd_tracks_parse(s->tracks, track, i, &parsed);
                if (r < 0)
                        return r == -EFBIG ? 0 : r;
                for (size_t k = parsed->n_stretches; r == 0 && k-- > 0;)
                        if (parsed->stretches[k].kind == PTD_STRETCH_CLOCK_JUMP)
                                return 0;
                        else if (ptd_stretch_runs_user_code(&parsed->stretches[k]))
                                r = fn(s, track, &parsed->stretches[k], PTD_EXCHANGE(is_newest, false));
                if (r != 0)
                        return PTD_MIN(r, 0);
        }
        return 0;
}

static int glance(offset_search *s, ptd_track *track, const ptd_stretch *stretch,
                  PTD_UNUSED bool is_newest) {
        uint64_t time_ns = ptd_timing_ns(&s->tracks->timing, stretch->running_tsc);
        uint64_t recording_end_ns = s->tracks->bundle->recording.end_ns;
        uint32_t number = ptd_lane_first_ending_after(track->lane, time_ns);

        s->newest_ns = PTD_MAX(s->newest_ns, time_ns);
        if (ptd_track_contradicts(track, s->tracks, stretch)) {
                s->proven = true;
                track->misdated_until_ns = PTD_NEVER; /* unless an offset is found */
        }
        /* Shared rings hold what ran before the recording. */
        if (time_ns >= s->tracks->bundle->recording.start_ns || !s->tracks->bundle->recording.shared)
                s->suspected |= number == track->lane->n_slices ||
                                track->lane->slices[number].from_ns > time_ns ||
                                (recording_end_ns != 0 && time_ns > recording_end_ns);
        return 0;
}

/* Whether all of the sample lies before the recording, or all of it after. */
static bool misses_recording(const offset_search *s) {
        const ptd_bundle *bundle = s->tracks->bundle;
        bool is_after = bundle->recording.end_ns != 0;

        for (size_t i = 0; i < s->n_sample; i++)
                is_after &= s->sample[i]->head.time_ns > bundle->recording.end_ns;
        return s->newest_ns != 0 &&
               (is_after || (s->newest_ns < bundle->recording.start_ns && !bundle->recording.shared));
}

/* Whether the lane tells who ran in all of the trace. */
static bool reaches_back(const offset_search *s, const ptd_lane *lane) {
        return lane->known_from_ns == 0 && !s->tracks->bundle->recording.shared;
}

/* The offsets that put a time within a time slice, as far as that lies in the recording. */
static offset_range allowed_by(const offset_search *s, const ptd_time_slice *slice, ptd_interval ns) {
        const ptd_bundle *bundle = s->tracks->bundle;
        uint64_t from_ns = slice->from_ns
                                   ?: PTD_MAX(bundle->recording.start_ns,
                                              s->tracks->schedule.lanes[slice->lane].known_from_ns);
        uint64_t until_ns = slice->until_ns != PTD_NEVER ? slice->until_ns : bundle->recording.end_ns ?: from_ns + PTD_RECORDING_MARGIN_NS;

        return (offset_range){ (int64_t) (from_ns + 1 - ns.from), (int64_t) (until_ns - 1 - ns.until) };
}

static int narrow(offset_search *s, ptd_track *track, const ptd_stretch *stretch, bool is_newest) {
        const ptd_timing *timing = &s->tracks->timing;
        const ptd_interval ns = { ptd_timing_ns(timing, stretch->running_tsc),
                                  ptd_timing_ns(timing,
                                                PTD_MAX(stretch->running_tsc, stretch->ended.from)) };
        const ptd_lane *lane = track->lane;
        PTD_AUTO(ptd_freep) offset_range *kept = NULL;
        size_t n_kept = 0;

        PTD_FOREACH(range, s->ranges, s->n_ranges)
                for (size_t i = PTD_BISECT(k, 0, lane->n_slices,
                                           allowed_by(s, &lane->slices[k], ns).last_ns < range->first_ns);
                     i < lane->n_slices && ++s->steps < SEARCH_LIMIT_STEPS; i++) {
                        offset_range allowed = allowed_by(s, &lane->slices[i], ns), *both;

                        if (allowed.first_ns > range->last_ns)
                                break;
                        if (allowed.first_ns > allowed.last_ns)
                                continue;
                        both = PTD_APPEND(kept, n_kept);
                        if (!both)
                                return -ENOMEM;
                        *both = (offset_range){ PTD_MAX(allowed.first_ns, range->first_ns),
                                                PTD_MIN(allowed.last_ns, range->last_ns) };
                }

        /* The trace may be older than the switch records. */
        if (n_kept == 0 && s->n_ranges == 1 && !is_newest && !reaches_back(s, lane))
                return 1;

        free(s->ranges);
        s->ranges = PTD_STEAL(kept);
        s->n_ranges = s->steps < SEARCH_LIMIT_STEPS ? n_kept : 0;
        return s->n_ranges == 0;
}

/* Counts the stretches that lie in another time slice than the one after them, by the offset that was found.
 */
static int count_switch(offset_search *s, ptd_track *track, const ptd_stretch *stretch, bool is_newest) {
        uint64_t time_ns = ptd_timing_ns(&s->tracks->timing, stretch->running_tsc) + s->ranges->first_ns;
        uint32_t slice = ptd_lane_first_ending_after(track->lane, time_ns);

        s->n_switches += PTD_EXCHANGE(s->last_slice, slice) != slice && !is_newest;
        return 0;
}

static int each_track(offset_search *s, size_t n_segments, stretch_fn fn) {
        int r = 0;

        for (size_t i = 0; r == 0 && i < s->n_sample; i++)
                r = each_stretch(s, s->sample[i], n_segments, fn);
        return r;
}

static bool allows_no_offset(const offset_search *s) {
        PTD_FOREACH(range, s->ranges, s->n_ranges)
                if (range->first_ns <= 0 && range->last_ns >= 0)
                        return true;
        return false;
}

/* Where several ranges are left, they put stretches into different time slices, and the clock proves
 * nothing. */
static void apply(offset_search *s) {
        ptd_timing *timing = &s->tracks->timing;
        uint64_t width_ns = (uint64_t) s->ranges[s->n_ranges - 1].last_ns - (uint64_t) s->ranges->first_ns;
        /* A thread's own stream has no switches to go by, and is taken to end with the recording. */
        uint64_t doubt_ns = s->tracks->bundle->n_cpus > 0 ? width_ns / 2 : width_ns;
        int64_t offset_ns = (int64_t) (s->ranges->first_ns + doubt_ns);

        timing->tsc_offset = (uint64_t) ((__int128) offset_ns * ((__int128) 1 << timing->conversion.shift) /
                                         timing->conversion.mult);
        timing->doubt_ns = doubt_ns - PTD_MIN(doubt_ns, HARMLESS_NS);
        if (s->n_ranges > 1 && timing->doubt_ns > 0)
                timing->doubt_ns = PTD_MAX(timing->doubt_ns, PTD_DOUBT_LIMIT_NS);
}

int ptd_tracks_find_tsc_offset(ptd_tracks *tracks) {
        PTD_AUTO(offset_search_clear) offset_search s = { .tracks = tracks };

        int r;

        choose_longest_tracks(&s);
        r = each_track(&s, GLANCE_SEGMENTS, glance);
        s.proven |= misses_recording(&s);
        if (r < 0 || (!s.proven && !s.suspected))
                return r;

        if (!PTD_APPEND(s.ranges, s.n_ranges))
                return -ENOMEM;
        *s.ranges = (offset_range){ INT64_MIN, INT64_MAX };
        r = each_track(&s, SEARCH_SEGMENTS, narrow);
        if (r < 0 || s.n_ranges == 0 || allows_no_offset(&s))
                return r;

        if (!s.proven) {
                r = each_track(&s, SEARCH_SEGMENTS, count_switch);
                if (r < 0 || s.n_switches < CONVINCING_SWITCHES)
                        return r;
        }
        apply(&s);
        return 1;
}
