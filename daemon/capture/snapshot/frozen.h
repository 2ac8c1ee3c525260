/* What freeze.c copies on the event loop, for build.c to finish elsewhere. */
#pragma once

#include "daemon/capture/capture.h"
#include "daemon/capture/host/system.h"
#include "daemon/capture/source/source.h"
#include "daemon/capture/state/collector.h"

struct ptd_frozen {
        /* Until it is built, its CPUs' switches and samples are copies of the rings, newest first, and it
         * has every process that the recorder knew. */
        ptd_bundle *bundle;
        ptd_pauses pauses; /* of the per-CPU rings */
        ptd_foreign foreign;
        bool moves_known; /* every mremap() over code was reported */
        ptd_target_kind target;
        ptd_pids only_tids, dropped_tids;

        ptd_raw_states states;    /* that came with the trigger */
        ptd_collector *collector; /* of the other threads' */
};
