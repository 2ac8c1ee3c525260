/* In a virtual machine, TSC packets may be offset from the TSC that the kernel reads. */
#pragma once

#include "lib/decode/owners/track.h"

/* A clock whose offset is in this much doubt cannot even tell who may have run a stretch. */
#define PTD_DOUBT_LIMIT_NS (100 * PTD_NS_PER_USEC)

/* Looks at the end of some tracks. Where their times do not fit the schedule and an offset makes them, it
 * puts that into the timing and returns 1; the indexes are then out of date. Otherwise it marks the tracks
 * that contradict the schedule as misdated, and returns 0. */
int ptd_tracks_find_tsc_offset(ptd_tracks *tracks);
