/* Turns a bundle's streams into tracks. */
#pragma once

#include "lib/decode/owners/track.h"

/* The bundle's mappings must be sorted. The options are given their timing here. The tracks must not move
 * afterwards, and must be cleared on failure too. */
int ptd_tracks_init(ptd_tracks *tracks, const ptd_bundle *bundle, const ptd_parse_options *options);
void ptd_tracks_clear(ptd_tracks *tracks);
