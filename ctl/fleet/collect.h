/* Finding the triggered bundles in a tree of directories. */
#pragma once

#include "ctl/fleet/groups.h"

/* paths, ended by NULL, are directories or bundles. What cannot be read is named on stderr and counted in
 * *n_unreadable. A bundle whose label has a summary is not opened. */
int ctl_collect_crashes(char *const *paths, ctl_crash_groups *groups, uint64_t *n_unreadable,
                        ptd_error *err);
