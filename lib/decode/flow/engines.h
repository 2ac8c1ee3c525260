/* What the decoders of all jobs share. */
#pragma once

#include <intel-pt.h>

#include "lib/decode/flow/path.h"
#include "lib/decode/owners/track.h"

typedef struct ptd_engines {
        const ptd_tracks *tracks;
        bool fast; /* the walker goes first, and libipt takes only what it leaves */
        ptd_guards guards;
        struct pt_config ipt_config;
        bool may_defer_targets;
        ptd_graph graph;
} ptd_engines;
