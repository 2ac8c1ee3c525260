/* How fine a trace's clock is. */
#include "lib/decode/timeline/model.h"

#define SAMPLE_SEGMENTS 8
#define SAMPLE_TICKS 1024

static ptd_track *longest_timed_track(const ptd_trace *trace) {
        ptd_track *longest = NULL;

        PTD_FOREACH(track, trace->tracks, trace->n_tracks)
                if (!track->untimed &&
                    (!longest || track->index.stream->packets.size > longest->index.stream->packets.size))
                        longest = track;
        return longest;
}

/* The median time between the ticks at the end of the longest stream. */
static uint64_t measure(ptd_trace *trace) {
        ptd_track *track = longest_timed_track(trace);
        uint64_t lengths_ns[SAMPLE_TICKS];
        size_t count = 0;

        for (size_t i = 0; track && i < SAMPLE_SEGMENTS && count < SAMPLE_TICKS; i++) {
                const ptd_survey *survey;

                if (ptd_index_reach(&track->index, i) <= 0 || ptd_trace_survey(trace, track, i, &survey) < 0)
                        break;
                for (size_t tick = 1; tick < survey->n_ticks && count < SAMPLE_TICKS; tick++)
                        if (survey->ticks[tick].tsc > survey->ticks[tick - 1].tsc)
                                lengths_ns[count++] =
                                        ptd_timing_ns(&trace->timing, survey->ticks[tick].tsc) -
                                        ptd_timing_ns(&trace->timing, survey->ticks[tick - 1].tsc);
        }

        PTD_SORT(lengths_ns, count, ptd_compare_times);
        return count > 0 ? PTD_MAX(lengths_ns[count / 2], 1) : 0;
}

uint64_t ptd_trace_clock_resolution_ns(ptd_trace *trace) {
        if (!PTD_EXCHANGE(trace->clock_measured, true))
                trace->clock_resolution_ns = measure(trace);
        return trace->clock_resolution_ns;
}
