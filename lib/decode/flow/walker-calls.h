/* The walker's inner loop for a reader of calls. It pairs each plain call with its return, and merges all
 * that it takes into one step. */
#pragma once

#include "lib/decode/flow/walker-loop.h"

#define PTD_PAIRING_GOES_ON 2

/* Starts at a node with instructions, in a run that has a step already. Returns 0 at a node that has to be a
 * true step, as the one with the last decision does, and PTD_PAIRING_GOES_ON where it may be called again.
 */
int ptd_walker_pair_calls(ptd_walker_state *w);
/* Ends the merged step, if there is one. It must come before anything else looks at the path or the returns.
 */
void ptd_walker_stop_pairing(ptd_walker_state *w);
