/* The reference engine: libipt's instruction decoder, which follows whatever the hardware can write. */
#pragma once

#include <intel-pt.h>

#include "lib/decode/flow/deferral.h"
#include "lib/decode/flow/path.h"
#include "lib/decode/flow/returns.h"

/* One job's. Zeroed, then given the first seven. */
typedef struct ptd_reference {
        const struct pt_config *config; /* the CPU and its errata */
        const ptd_guards *guards;
        const ptd_parsed_segment *parsed;
        ptd_code_view *view;
        ptd_returns *returns; /* kept in step with libipt's own, which cannot be read */

        ptd_deferral *deferral;
        ptd_graph_builder *builder; /* only to keep the path short: see add_instruction() */

        const ptd_timing *timing;
        uint8_t *copy;
        size_t copy_capacity;
        size_t reach; /* of the packets that the decoder was given */
        struct pt_insn_decoder *decoder;
        int status;
        bool started; /* in this segment */
        bool making_up_call;
        uint64_t made_up_address;
        struct {
                int status; /* or 0 */
                uint64_t address;
        } unreadable; /* the next instruction, of which libipt has told early */
        bool in_64_bit;
        struct {
                const ptd_block *block; /* of the path's last step, or NULL */
                uint64_t address;       /* of its next instruction */
                unsigned count;         /* of those that the step has */
        } open;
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
