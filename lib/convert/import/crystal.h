/* MTC packets count a crystal's ticks. perf takes their ratio to the TSC from CPUID, which virtual machines
 * may leave blank; but each TMA packet ties the two clocks together, so a trace tells the ratio itself. */
#pragma once

#include "lib/bundle/bundle.h"

/* Sets the bundle's ratio if its streams agree with exactly one. */
bool ptd_crystal_find_ratio(ptd_bundle *bundle);
