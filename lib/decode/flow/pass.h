/* One pass of one engine over the stretches of a parsed segment. */
#pragma once

#include "lib/decode/flow/decoded.h"
#include "lib/decode/flow/engines.h"
#include "lib/decode/flow/reference.h"
#include "lib/decode/flow/walker.h"

/* What one job decodes with. */
typedef struct ptd_decoder {
        ptd_engines *engines;
        ptd_parsed_segment parsed;
        ptd_code_view view;
        ptd_returns returns;
        ptd_deferral deferral;
        ptd_reference reference;
        ptd_graph_builder builder;
        ptd_walker walker;
} ptd_decoder;

/* What to do where decoding could go on after a gap, at a target that may have been deferred. */
typedef enum ptd_resuming {
        PTD_RESUME_ASK,   /* end the pass with -EINPROGRESS */
        PTD_RESUME_TRUST, /* that it was not */
        PTD_RESUME_PROBE, /* go on only where the code proves its place among the bits */
} ptd_resuming;

typedef struct ptd_pass {
        ptd_decoder *decoder;
        const ptd_track *track;
        const ptd_segment *segment;
        const ptd_sections *sections;
        const ptd_section *section; /* the one to decode, or NULL for the whole segment */
        ptd_decoded_segment *out;
        bool fast;
        ptd_resuming resuming;
} ptd_pass;

/* -EAGAIN if the segment is one for libipt. Returns 1 if it trusted a target although the segment shows that
 * the CPU defers them, and otherwise 0. */
int ptd_pass_run(const ptd_pass *pass);
