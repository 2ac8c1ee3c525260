/* Reads the files in which JITs name their code. */
#pragma once

#include "lib/bundle/bundle.h"

/* Leaves each process with only the well-formed lines about its own JIT code, so that nothing else can reach
 * a bundle by way of that file. The mappings must be sorted. */
int ptd_read_perf_maps(ptd_bundle *bundle);
