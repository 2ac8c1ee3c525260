/* Intel PT, with a ring for each CPU. */
#pragma once

#include "daemon/capture/source/source.h"

extern const ptd_source_driver ptd_intel_pt_driver;
