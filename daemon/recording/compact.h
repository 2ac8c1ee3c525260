/* Shrinking a bundle to what its threads used, without decoding it. */
#pragma once

#include "lib/bundle/bundle.h"

/* Leaves out the processes that did not run, with the modules that only they map; the trace of CPUs on which
 * no listed process ran; and the PSB blocks during which none did. */
int ptd_bundle_compact(ptd_bundle *bundle, ptd_error *err);
