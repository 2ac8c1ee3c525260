#include "lib/decode/owners/resolution.h"

#define SAMPLE_SEGMENTS 8
#define SAMPLE_TICKS 1024

static ptd_track *longest_timed_track(const ptd_tracks *tracks) {
        ptd_track *longest = NULL;

        PTD_FOREACH(track, tracks->items, tracks->count)
                if (!track->untimed &&
                    (!longest || track->index.stream->packets.size > longest->index.stream->packets.size))
                        longest = track;
        return longest;
}

uint64_t ptd_tracks_clock_resolution_ns(ptd_tracks *tracks) {
        ptd_track *track = longest_timed_track(tracks);
        uint64_t lengths_ns[SAMPLE_TICKS];
        size_t count = 0;

        for (size_t i = 0; track && i < SAMPLE_SEGMENTS && count < SAMPLE_TICKS; i++) {
                const ptd_parsed_segment *parsed;

                if (ptd_index_reach(&track->index, i) <= 0 ||
                    ptd_tracks_parse(tracks, track, i, &parsed) < 0)
                        break;
                for (size_t tick = 1; tick < parsed->n_ticks && count < SAMPLE_TICKS; tick++)
                        if (parsed->ticks[tick].tsc > parsed->ticks[tick - 1].tsc)
                                lengths_ns[count++] =
                                        ptd_timing_ns(&tracks->timing, parsed->ticks[tick].tsc) -
                                        ptd_timing_ns(&tracks->timing, parsed->ticks[tick - 1].tsc);
        }

        PTD_SORT(lengths_ns, count, ptd_compare_times);
        return count > 0 ? PTD_MAX(lengths_ns[count / 2], 1) : 0;
}
