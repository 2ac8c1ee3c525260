/* The cgroup v2 hierarchy, alone or on a hybrid mount. Paths are as /proc/PID/cgroup shows them. */
#pragma once

#include "daemon/capture/host/system.h"
#include "lib/base/cgroup.h"
#include "lib/base/error.h"

/* The caller frees each string that these return. */
int ptd_cgroup_find_mount(char **ret, ptd_error *err);

/* Returns a descriptor. A cgroup that is removed and made again has another id. */
int ptd_cgroup_open(const char *mount, const char *path, uint64_t *ret_id, ptd_error *err);
/* 0 if there is no such cgroup. */
uint64_t ptd_cgroup_id(const char *mount, const char *path);

/* Shortens path to the nearest cgroup that also contains other. */
void ptd_cgroup_widen(char *path, const char *other);

/* Marks the CPUs that its cpuset, or the nearest above it, lets it run on; all if there is none. */
void ptd_cgroup_mark_cpus(const char *mount, const char *path, bool *marks, size_t n_marks);

/* Appends the processes of a whole subtree. A cgroup that is gone has none. */
int ptd_cgroup_list_processes(const char *mount, const char *path, ptd_pids *pids);
