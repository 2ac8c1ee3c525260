/* Intel PT, with a ring for each thread. The target is never stopped, so a new thread is joined a moment
 * after it starts, and the bundle says when. */
#pragma once

#include "daemon/capture/source/source.h"

extern const ptd_source_driver ptd_intel_pt_threads_driver;
