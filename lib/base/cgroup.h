/* Finding the cgroup v2 hierarchy, alone or on a hybrid mount, and a process in it. */
#pragma once

#include "lib/base/error.h"

/* The caller frees the mount point. -ENOMEDIUM if there is none. */
int ptd_cgroup_mount_point(char **ret);

/* The caller frees the path, which starts with a slash. -ESRCH if the process is gone. */
int ptd_cgroup_of(pid_t pid, char **ret);

/* Takes a path with or without the mount point, the "0::" or the leading slash. */
int ptd_cgroup_normalize(const char *mount, const char *typed, char **ret, ptd_error *err);
/* Whether path is ancestor or lies below it. */
bool ptd_cgroup_contains(const char *ancestor, const char *path);
/* Whether a path, as ptd_cgroup_normalize() takes it, is that of the root. */
bool ptd_cgroup_is_root(const char *typed);
