/* Decodes one segment for all of its threads. */
#pragma once

#include "lib/decode/flow/pass.h"

/* NULL if memory is short. */
ptd_decoder *ptd_decoder_new(ptd_engines *engines);
void ptd_decoder_free(ptd_decoder *decoder);

/* Without ret->path.keep, instructions are only counted. -EFBIG if the segment is over a limit. */
int ptd_segment_decode(ptd_decoder *decoder, const ptd_track *track, const ptd_segment *segment,
                       ptd_decoded_segment *ret);
/* Gives the section's time slices what the whole segment would. */
int ptd_section_decode(ptd_decoder *decoder, const ptd_track *track, const ptd_segment *segment,
                       const ptd_sections *sections, const ptd_section *section, ptd_decoded_segment *ret);
