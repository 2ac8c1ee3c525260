/* Calls that the walker has paired with their returns, as a scan delivers them. */
#pragma once

#include "lib/decode/timeline/layout.h"

/* Those of a merged step. */
struct ptd_paired_calls {
        const ptd_paired_call *whole; /* which holds them; see ptd_segment_path */
        const ptd_chunk_layout *layout;
        uint64_t id_base;   /* an instruction's id less its position and the segment's ticks before it */
        uint32_t delivered; /* the position after the last instruction that an item has counted; it wraps */
        uint64_t next_address; /* where the step ends */
};

static inline uint64_t ptd_paired_id(const ptd_paired_calls *calls, ptd_run_moment moment) {
        return calls->id_base + moment.position - 1 + moment.n_ticks;
}
