/* Keeps the tracers of a PT unit set up as sharing.h has it, while recordings come, go and pause. */
#pragma once

#include "daemon/capture/source/tracer.h"

/* Reopens those whose setup has to change, or that are stale, and keeps their history as far as the budget
 * has room. One that fails stands still until a later call succeeds. leaving, unless NULL, is freed. */
int ptd_tracers_arrange(ptd_pt_unit *unit, ptd_tracer *leaving, ptd_error *err);
