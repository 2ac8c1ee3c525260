/* Whom a recording is about. */
#pragma once

#include "daemon/capture/options.h"
#include "daemon/capture/perf/perf.h"

typedef struct ptd_target {
        ptd_target_kind kind;
        /* Events watch a cgroup, or without one everything, rather than the tasks themselves. */
        bool wide;
        ptd_pids pids; /* of a process or of threads */
        ptd_pids tids; /* of threads */
        const char *mount;
        char *cgroup;
} ptd_target;

/* mount outlives the target, and may be NULL if it needs no cgroup. */
bool ptd_target_needs_cgroups(const ptd_recorder_options *options);
int ptd_target_init(ptd_target *target, const ptd_recorder_options *options, const char *mount,
                    ptd_error *err);
void ptd_target_clear(ptd_target *target);

/* The scope of a cgroup, or of everything if that is NULL. ret_id is 0 then. */
int ptd_scope_open(const char *mount, const char *cgroup, ptd_scope *ret, uint64_t *ret_id, ptd_error *err);
/* One that takes in every thread of the target's processes. */
int ptd_target_open_scope(const ptd_target *target, ptd_scope *ret, uint64_t *ret_id, ptd_error *err);
void ptd_scope_close(ptd_scope *scope);

/* NULL if whatever the scope sees belongs to the target. */
static inline const ptd_pids *ptd_target_filter(const ptd_target *target) {
        return target->pids.count > 0 ? &target->pids : NULL;
}

/* Appends the processes that are in it now. */
int ptd_target_list(const ptd_target *target, ptd_pids *pids);
bool ptd_target_covers(const ptd_target *target, pid_t pid);
