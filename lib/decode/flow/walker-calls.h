/* The walker's inner loop for a reader of calls. It pairs each plain call with its return, and merges all
 * that it takes into one step. */
#pragma once

#include "lib/decode/flow/walker-loop.h"

/* Like ptd_walker_hurry(), but takes only nodes that have been judged, and not the last decision. The run
 * has a step already, and the current node is judged. */
int ptd_walker_pair_calls(ptd_walker_state *w);
/* Ends the merged step, if there is one. It must come before anything else looks at the path or the returns.
 * Returns whether it adds a step. */
bool ptd_walker_stop_pairing(ptd_walker_state *w);
