#include "lib/decode/owners/tracks.h"

#include "lib/decode/owners/offset.h"
#include "lib/decode/owners/refine.h"
#include "lib/format/packet.h"

static bool has_one_owner(const ptd_track *track) {
        PTD_FOREACH(slice, track->lane->slices, track->lane->n_slices)
                if (slice->thread != track->lane->slices[0].thread || slice->uncertain)
                        return false;
        return track->lane->n_slices > 0;
}

static int has_mtc(ptd_track *track) {
        ptd_index *index = &track->index;
        const uint8_t *data = index->stream->packets.data;
        ptd_header header;
        int r = ptd_index_reach(index, 0);

        if (r <= 0 || index->timing->tsc_per_ctc == 0)
                return r < 0 ? r : 0;
        return ptd_header_read(data + index->segments[0].offset, data + index->segments[0].end, &header) ==
                       0 &&
               header.has_tma;
}

/* Makes up for a clock that is missing, coarse or has jumped back. */
static int mend_cpu_track(ptd_tracks *tracks, ptd_track *track) {
        ptd_time_slice *first = track->lane->slices;
        bool one_owner = has_one_owner(track);
        int r;

        /* No time is needed if one thread ran here, and nowhere else between. */
        if (track->untimed) {
                track->exclusive = one_owner && first->visit == first[track->lane->n_slices - 1].visit;
                return 0;
        }

        if (track->lane->repeated_until_ns != 0) {
                if (!one_owner || !first->thread || first->thread->n_slices != track->lane->n_slices)
                        return ptd_track_doubt_repeats(tracks, track);
                first->from_ns = 0;
                first->until_ns = PTD_NEVER;
                first->thread->slices[0] = first;
                track->lane->n_slices = first->thread->n_slices = 1;
                track->exclusive = true;
                return 0;
        }

        if (one_owner || track->lane->n_slices == 0) {
                track->misdated_until_ns = 0;
                return 0;
        }

        track->checked_segments = 0;
        if (tracks->timing.doubt_ns >= PTD_DOUBT_LIMIT_NS)
                track->misdated_until_ns = PTD_NEVER;
        r = has_mtc(track);
        return r == 0 ? ptd_track_tighten(tracks, track) : PTD_MIN(r, 0);
}

/* Begins afresh if it was made before. */
static int make_track(ptd_tracks *tracks, ptd_track *track, ptd_lane *lane) {
        ptd_index_clear(&track->index);
        if (ptd_index_init(&track->index, lane->stream, &tracks->timing) < 0)
                return -ENOMEM;
        track->lane = lane;
        track->misdated_until_ns = 0;
        track->exclusive = lane->exclusive;
        track->checked_segments = SIZE_MAX;
        track->head = ptd_index_head(&track->index);
        track->untimed =
                tracks->timing.conversion.mult == 0 || (track->head.has_psb && track->head.time_ns == 0);
        return 0;
}

static int make_tracks(ptd_tracks *tracks) {
        for (size_t i = 0; i < tracks->count; i++)
                if (make_track(tracks, &tracks->items[i], &tracks->schedule.lanes[i]) < 0)
                        return -ENOMEM;
        return 0;
}

int ptd_tracks_init(ptd_tracks *tracks, const ptd_bundle *bundle, const ptd_parse_options *options) {
        int r;

        *tracks = (ptd_tracks){ .bundle = bundle, .parse_options = *options };
        if (ptd_schedule_init(&tracks->schedule, bundle) < 0 ||
            ptd_code_index_init(&tracks->code_index, bundle) < 0)
                return -ENOMEM;
        if (bundle->type != PTD_BUNDLE_INTEL_PT)
                return 0;

        tracks->timing = ptd_timing_of(bundle, tracks->schedule.last_switch_ns);
        tracks->parse_options.timing = &tracks->timing;
        tracks->items = calloc(tracks->schedule.n_lanes + 1, sizeof(*tracks->items));
        if (!tracks->items)
                return -ENOMEM;
        tracks->count = tracks->schedule.n_lanes;

        r = make_tracks(tracks) ?: ptd_tracks_find_tsc_offset(tracks);
        if (r > 0)
                r = make_tracks(tracks);
        for (ptd_track *track = tracks->items; r == 0 && track < tracks->items + tracks->count; track++) {
                tracks->trace_bytes += track->lane->stream->packets.size;
                if (!track->lane->exclusive) {
                        r = mend_cpu_track(tracks, track);
                        ptd_lane_link_owners(track->lane);
                }
        }
        return r;
}

void ptd_tracks_clear(ptd_tracks *tracks) {
        PTD_FOREACH(track, tracks->items, tracks->count) {
                ptd_index_clear(&track->index);
                ptd_map_clear(&track->restarts_ns);
        }
        free(tracks->items);
        ptd_parsed_clear(&tracks->parsed);
        ptd_code_index_clear(&tracks->code_index);
        ptd_schedule_clear(&tracks->schedule);
        *tracks = (ptd_tracks){};
}
