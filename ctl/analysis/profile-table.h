/* The table of a profile's functions. */
#pragma once

#include "ctl/analysis/subject.h"
#include "lib/analysis/stack/profile.h"

int ctl_print_profile_table(const ctl_subject *subject, const ptd_profile *profile, ptd_error *err);
