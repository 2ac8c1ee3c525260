/* Turns the copy of a switch ring into the list of who came and went. */
#pragma once

#include "daemon/capture/perf/pauses.h"
#include "lib/bundle/schedule.h"

/* Reads cpu->switches, as ptd_ring_copy() left it, between two times. Where the ring was not running, at the
 * start and in pauses without switch records, it adds the switches that the next record implies. Sets who
 * was running at the end. The caller clears *ret. */
int ptd_switches_from_ring(ptd_cpu *cpu, const ptd_pauses *pauses, uint64_t start_ns, uint64_t end_ns,
                           ptd_switch_list *ret);
