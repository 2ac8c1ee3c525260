/* Takes the program's data out of samples and waits. The kernel keeps whatever might be a return address;
 * only here are the mappings known that tell. */
#pragma once

#include "lib/bundle/bundle.h"

/* Fills in a CPU's waits from the copies of its rings, as they are. */
int ptd_collect_waits(const ptd_bundle *bundle, ptd_cpu *cpu);
/* For all CPUs' samples and waits, which must be on the heap, once the mappings are sorted. Drops the waits
 * of threads that the bundle does not list. */
int ptd_sanitize_stacks(ptd_bundle *bundle);
