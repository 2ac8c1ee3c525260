/* Gives a stretch to the thread that the clock proves, or to none. */
#pragma once

#include "lib/decode/owners/track.h"

typedef enum ptd_ownership {
        PTD_OWNER_NAMED,   /* the range is one time slice */
        PTD_OWNER_FOREIGN, /* a process that the bundle does not name */
        PTD_OWNER_UNKNOWN, /* the range holds those who may have run it */
} ptd_ownership;

/* Numbers of time slices in a lane. */
typedef struct ptd_slice_range {
        uint32_t first, end;
} ptd_slice_range;

ptd_ownership ptd_track_attribute(const ptd_track *track, const ptd_tracks *tracks,
                                  const ptd_segment *segment, const ptd_stretch *stretch,
                                  ptd_slice_range *ret);
/* The time slices during a part of a segment. */
ptd_slice_range ptd_track_slices_during(const ptd_track *track, const ptd_segment *segment,
                                        ptd_interval tsc);

/* Whether a stretch of user code ran, by its clock, across a recorded switch or long after the recording's
 * end. Its clock is then not that of the switch records. */
bool ptd_track_contradicts(const ptd_track *track, const ptd_tracks *tracks, const ptd_stretch *stretch);
