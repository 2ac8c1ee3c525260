/* The source for any CPU: a call chain at each tick of a timer, in a ring for each CPU. */
#pragma once

#include "daemon/capture/source/source.h"

extern const ptd_source_driver ptd_sample_driver;
