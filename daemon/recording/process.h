/* What a trigger's record needs to know about the process that set it off. */
#pragma once

#include <sys/types.h>

#include "daemon/capture/state/pid-namespace.h"
#include "lib/bundle/bundle.h"

/* Drops a thread id that a program gave, but that is not its own. */
void ptd_bundle_complete_trigger(ptd_bundle *bundle);
