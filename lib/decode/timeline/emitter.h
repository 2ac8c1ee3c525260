/* Turns decoded chunks into items, a batch at a time. */
#pragma once

#include "lib/decode/timeline/call-filter.h"
#include "lib/decode/timeline/layout.h"

#define PTD_BATCH_ITEMS 256

/* Zeroed, then given the first four. */
typedef struct ptd_emitter {
        ptd_scan_options options;
        ptd_call_filter *filter; /* for PTD_SCAN_CALLS */
        ptd_scan_fn fn;
        void *userdata;

        int result;           /* of fn; nothing more is delivered once it is not 0 */
        bool in_flow;         /* the reader has seen an instruction since the last stop or gap */
        uint32_t undelivered; /* instructions since the last item */
        size_t n_items;
        ptd_item items[PTD_BATCH_ITEMS];
} ptd_emitter;

/* Delivers a chunk's items from an ordinal on, or from a little earlier. Some may stay in the batch. Both
 * return the emitter's result. */
int ptd_emit_chunk(ptd_emitter *emitter, const ptd_chunk_layout *layout, uint32_t ordinal);
int ptd_emitter_flush(ptd_emitter *e);
