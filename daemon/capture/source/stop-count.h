/* Whether a set of rings runs, given that several things may want it stopped. */
#pragma once

#include "daemon/capture/perf/pauses.h"
#include "daemon/capture/perf/perf.h"

/* Only a copy is over before the switch rings could overwrite the records that
 * the trace needs, so for any other reason they stop too. */
typedef enum ptd_stop {
        PTD_STOP_COPY,
        PTD_STOP_OTHER, /* for another recording that reads the same rings */
        PTD_STOP_HOLD,
        PTD_STOP_PAUSE,
        PTD_STOP_YIELD,
        PTD_STOP_REOPEN,
        PTD_N_STOPS,
} ptd_stop;

/* Counts the reasons, and logs the pause that they add up to. */
typedef struct ptd_stop_count {
        unsigned by_reason[PTD_N_STOPS];
        unsigned total;
        ptd_stop main_reason; /* that the pause is put down to */
        bool pausing;         /* until the pause is logged */
        uint64_t from_ns;     /* 0 if they have yet to start, which is no pause */
        uint64_t stopped_ns;  /* when every ring was still */
        ptd_pauses pauses;
} ptd_stop_count;

/* Whether the rings must now be stopped, or restarted. */
bool ptd_stop_count_add(ptd_stop_count *count, ptd_stop reason, uint64_t now_ns);
bool ptd_stop_count_remove(ptd_stop_count *count, ptd_stop reason);
/* To be called once they run again. */
void ptd_stop_count_log_pause(ptd_stop_count *count, uint64_t no_switches_until_ns, uint64_t now_ns);
/* The time of the newest data in the rings, at the latest. */
uint64_t ptd_stop_count_end_ns(const ptd_stop_count *count, const ptd_clock *clock);

const char *ptd_stop_cause(ptd_stop reason);
/* The pause in which the events of a CPU that has come online are reopened. It lacks its end. */
ptd_pause_entry ptd_offline_pause(int cpu, uint64_t now_ns);
