/* What the decoders of all jobs share. */
#pragma once

#include <intel-pt.h>

#include "lib/decode/flow/path.h"
#include "lib/decode/owners/track.h"

/* Whether a CPU defers TIPs, as far as its trace shows. */
typedef enum ptd_habit {
        PTD_HABIT_UNEXAMINED,
        PTD_HABIT_PROMPT, /* it had many chances, and took none */
        PTD_HABIT_MAY_DEFER,
} ptd_habit;

typedef struct ptd_engines {
        const ptd_tracks *tracks;
        bool fast; /* the walker goes first, and libipt takes only what it leaves */
        ptd_guards guards;
        struct pt_config ipt_config;
        uint8_t *habits; /* ptd_habit of each track's CPU, or first of all threads' streams; atomic */
        ptd_graph graph;
} ptd_engines;
