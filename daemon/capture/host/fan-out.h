/* Does one thing for each CPU's ring, side by side. Stopping an event waits for an interrupt on its CPU, so
 * on a large host a plain loop would reach the last ring long after that had been overwritten. */
#pragma once

#include "lib/base/macro.h"

/* How many threads share the rings of that many CPUs, counting the caller. */
size_t ptd_fan_out_threads(size_t n_cpus);
/* Starts them ahead of need. They stay for good. With fewer than asked for, calls only take longer. */
void ptd_fan_out_prepare(size_t n_cpus);
/* Calls fn once for each index below count, and returns when all calls have. For one thread at a time. */
void ptd_fan_out(size_t count, void (*fn)(size_t index, void *userdata), void *userdata);
