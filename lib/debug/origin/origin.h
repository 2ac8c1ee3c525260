/* What "why --core" adds to a summary. */
#pragma once

#include "lib/analysis/why/values.h"
#include "lib/debug/core/dump.h"

/* Recovers as far back as it takes to find the store, up to PTD_PAST_MAX_STEPS. The result refers to the
 * dump's analysis. Clear it on failure too. */
int ptd_explain_values(const ptd_dump *dump, ptd_why_values *ret, ptd_error *err);
