/* Whether a set of rings runs, given that several things may want it stopped. */
#pragma once

#include "daemon/capture/perf/pauses.h"

/* Only a copy is over before the switch rings could overwrite the records that
 * the trace needs, so for any other reason they stop too. */
typedef enum ptd_stop {
        PTD_STOP_COPY,
        PTD_STOP_HOLD,
        PTD_STOP_PAUSE,
        PTD_STOP_YIELD,
        PTD_STOP_REOPEN,
        PTD_N_STOPS,
} ptd_stop;

/* Counts the reasons, and notes the pause that they add up to. */
typedef struct ptd_gate {
        unsigned stops[PTD_N_STOPS];
        unsigned n_stops;
        ptd_stop gravest;
        uint64_t from_ns;
        uint64_t stopped_ns; /* when every ring was still */
        ptd_pauses pauses;
} ptd_gate;

/* Whether the rings must now be stopped, or restarted. */
bool ptd_gate_close(ptd_gate *gate, ptd_stop reason, uint64_t now_ns);
bool ptd_gate_open(ptd_gate *gate, ptd_stop reason);
/* To be called once they run again. */
void ptd_gate_note_pause(ptd_gate *gate, uint64_t blind_until_ns, uint64_t now_ns);
const char *ptd_stop_cause(ptd_stop reason);
