/* What "ptctl why" finds, in short. The daemon has it made for each triggered bundle, and keeps it in the
 * label. */
#pragma once

#include "ctl/analysis/subject.h"

#define CTL_SUMMARY_FRAMES 8

/* The object of "ptctl summary --json". */
int ctl_summarize(const ctl_subject *subject, yajl_val *ret, ptd_error *err);
