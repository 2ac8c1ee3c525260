/* After code that cannot be read, a target says where execution went on. If it may have been deferred, it
 * does not say how many bits of the TNT packet before it belong to the code there. Each number is tried. */
#pragma once

#include "lib/bundle/code-view.h"
#include "lib/decode/flow/path.h"

/* The run stands just after such a target, which follows n_bits bits that end at end_bit. Returns how many
 * of those come after the target, if the code and the packets allow only one number; or else -1. */
int ptd_probe_deferred_bits(const ptd_parsed_segment *parsed, ptd_code_view *view, const ptd_run *run,
                            uint32_t end_bit, unsigned n_bits);
