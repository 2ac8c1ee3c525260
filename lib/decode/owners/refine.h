/* Checks a track's time slices against the clock in its packets, at the price of parsing those. */
#pragma once

#include "lib/decode/owners/track.h"

/* Without MTC, makes use of a TSC at every switch-in, if the stream has them. */
int ptd_track_tighten(ptd_tracks *tracks, ptd_track *track);
/* Makes the time slices uncertain whose times came twice. */
int ptd_track_doubt_repeats(ptd_tracks *tracks, ptd_track *track);
/* As ptd_track_contradicts(), for any of its stretches. */
bool ptd_track_contradicts_segment(const ptd_track *track, const ptd_tracks *tracks,
                                   const ptd_parsed_segment *parsed);
/* Decides the dating of the segments from the newest to that number, or to the oldest that is known. */
int ptd_track_check_clock(ptd_tracks *tracks, ptd_track *track, size_t number);
