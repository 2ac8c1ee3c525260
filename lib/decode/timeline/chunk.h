/* The unit in which a timeline is decoded: what one time slice has of one segment. */
#pragma once

#include "lib/decode/owners/track.h"

#define PTD_NO_SEGMENT UINT32_MAX

typedef struct ptd_chunk {
        const ptd_time_slice *slice;
        ptd_track *track;
        uint32_t segment;
        uint32_t first_annotation, end_annotation; /* the newest first */
} ptd_chunk;
