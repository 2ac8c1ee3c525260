/* The fast engine. It follows a parsed segment's decisions through the graph, and gives up on anything
 * unusual. */
#pragma once

#include "lib/decode/flow/walker-loop.h"

/* -EAGAIN if the segment is one for libipt. */
int ptd_walker_run(ptd_walker *walker, ptd_run *run, ptd_segment_path *path);
