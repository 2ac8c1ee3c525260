/* The reference engine: libipt's instruction decoder, which follows whatever the hardware can write. */
#pragma once

#include <intel-pt.h>

#include "lib/decode/flow/path.h"
#include "lib/decode/flow/returns.h"

/* One job's. Zeroed, then given the first five. */
typedef struct ptd_reference {
        const struct pt_config *config; /* the CPU and its errata */
        const ptd_guards *guards;
        const ptd_parsed_segment *parsed;
        ptd_code_view *view;
        ptd_returns *returns; /* kept in step with libipt's own, which cannot be read */

        bool deferred; /* the segment has a target that comes later than its branch */

        const ptd_timing *timing;
        uint8_t *copy;
        size_t copy_capacity;
        size_t reach; /* of the packets that the decoder was given */
        struct pt_insn_decoder *decoder;
        int status;
        bool started;       /* in this segment */
        bool wants_call;    /* the next read of code is of a made-up call */
        unsigned owed_bits; /* TNT bits that count as taken, but wait behind a deferred target */
        const ptd_run *run;
        const char *missing; /* why the last read failed */
        struct {
                const ptd_stretch *stretch;
                size_t offset;
                uint32_t target;
                uint8_t mode;
        } resume; /* how far the packets of a stretch have been searched */
} ptd_reference;

/* Call once a new segment has been parsed. */
int ptd_reference_begin(ptd_reference *reference, const ptd_timing *timing);
int ptd_reference_run(ptd_reference *reference, ptd_run *run, ptd_segment_path *path);
void ptd_reference_clear(ptd_reference *reference);
