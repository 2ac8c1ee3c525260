/* How fine a trace's clock is. */
#pragma once

#include "lib/decode/owners/track.h"

/* The median time between the ticks at the end of the longest stream, or 0 if there is no clock. */
uint64_t ptd_tracks_clock_resolution_ns(ptd_tracks *tracks);
