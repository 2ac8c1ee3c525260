/* Makes a bundle smaller, without changing what its threads decode to. */
#pragma once

#include "lib/bundle/bundle.h"

/* Leaves out the threads that did not run, the binaries that no thread ran, and the PSB blocks that hold
 * nothing of any thread. After a failure *bundle is NULL. */
int ptd_bundle_compact(ptd_bundle **bundle, ptd_error *err);
