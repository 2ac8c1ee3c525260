/* A cgroup that lasts as long as one recorded command. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

typedef struct ctl_cgroup {
        char *directory;  /* NULL until it is made */
        const char *path; /* within directory: as /proc/PID/cgroup shows it */
} ctl_cgroup;

/* Makes a cgroup below the caller's own, so that its limits still apply, and moves a process into it. */
int ctl_cgroup_create(ctl_cgroup *cgroup, pid_t member, ptd_error *err);

/* Hands the processes that are left to the caller's cgroup, and removes this one. */
void ctl_cgroup_remove(ctl_cgroup *cgroup);
