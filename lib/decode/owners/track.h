/* A stream of packets, joined with the lane of the schedule that says whose they are. */
#pragma once

#include "lib/bundle/code-view.h"
#include "lib/bundle/schedule.h"
#include "lib/decode/packets/parsed.h"

/* Rings are stopped one by one, so packets may be somewhat later than the recording's end. */
#define PTD_RECORDING_MARGIN_NS PTD_NS_PER_SEC

typedef struct ptd_track {
        ptd_index index;
        ptd_stream_head head;
        ptd_lane *lane;
        bool exclusive; /* all of the stream belongs to the first time slice */
        bool untimed;   /* the stream has no time that compares with the schedule's */

        /* These are found as far back as a timeline has come. */
        size_t checked_segments; /* for a jump that the switch records do not show; SIZE_MAX if none matters
                                  */
        uint64_t misdated_until_ns; /* the first time after the newest such jump, or 0 */
        ptd_map restarts_ns;        /* where each pause shows in the stream */
} ptd_track;

/* All tracks of a bundle. tracks.h makes them. */
typedef struct ptd_tracks {
        /* Fixed once they are made, so that any job may read them. */
        const ptd_bundle *bundle;
        ptd_schedule schedule; /* corrected by the clock in the packets */
        ptd_code_index code_index;
        ptd_timing timing;
        ptd_parse_options parse_options;
        ptd_track *items; /* one for each lane, or none in a sampled bundle; their indexes grow */
        size_t count;
        uint64_t trace_bytes;

        /* Only for the thread that uses the trace. */
        ptd_parsed_segment parsed;
        uint64_t work_bytes; /* of trace, each time that it was parsed or decoded but for counting */
} ptd_tracks;

static inline ptd_track *ptd_tracks_of(const ptd_tracks *tracks, const ptd_time_slice *slice) {
        return &tracks->items[slice->lane];
}

/* Parses a segment that the index has reached. The result lasts until the next call. */
static inline int ptd_tracks_parse(ptd_tracks *tracks, const ptd_track *track, size_t number,
                                   const ptd_parsed_segment **ret) {
        const ptd_segment *segment = &track->index.segments[number];

        *ret = &tracks->parsed;
        tracks->work_bytes += segment->end - segment->offset;
        return ptd_parse_segment(&tracks->parsed, &tracks->parse_options, track->index.stream->packets.data,
                                 segment);
}
