#include "daemon/capture/process/target.h"

#include "daemon/capture/host/cgroup.h"

bool ptd_target_needs_cgroups(const ptd_recorder_options *options) {
        return options->target == PTD_TARGET_CGROUP ||
               (options->target == PTD_TARGET_PROCESS && options->per_cpu && !options->no_cgroup_filter);
}

static int init_process(ptd_target *target, const ptd_recorder_options *options, ptd_error *err) {
        pid_t pid = options->pid > 0 ? ptd_process_of(options->pid) : -ESRCH;
        int r;

        if (pid == -ESRCH)
                return ptd_error_set(err, pid, "There is no process %d; ps -e lists the ones that run",
                                     options->pid);
        if (pid < 0)
                return ptd_error_set(err, pid, "Cannot look at process %d: %m", options->pid);
        if (pid != options->pid)
                return ptd_error_set(err, -EINVAL, "%d is a thread of process %d; use --pid %d or --tid %d",
                                     options->pid, pid, pid, options->pid);
        if (ptd_pids_add(&target->pids, pid) < 0)
                return ptd_error_oom(err);

        target->wide = options->per_cpu;
        r = ptd_target_needs_cgroups(options) ? ptd_cgroup_of(pid, &target->cgroup) : 0;
        if (r < 0)
                return ptd_error_set(
                        err, r, "Cannot find the cgroup of process %d (%m); try --no-cgroup-filter", pid);
        return 0;
}

static int init_threads(ptd_target *target, const ptd_recorder_options *options, ptd_error *err) {
        if (options->n_tids == 0)
                return ptd_error_set(err, -EINVAL, "No thread is named; give at least one --tid");
        if (options->per_cpu)
                return ptd_error_set(err, -EINVAL, "--per-cpu records a whole process; use it with --pid");

        PTD_FOREACH(tid, options->tids, options->n_tids) {
                pid_t pid = *tid > 0 ? ptd_process_of(*tid) : -ESRCH;

                if (pid == -ESRCH)
                        return ptd_error_set(err, pid,
                                             "There is no thread %d; ps -eL lists the ones that run", *tid);
                if (pid < 0)
                        return ptd_error_set(err, pid, "Cannot look at thread %d: %m", *tid);
                if ((!ptd_pids_contain(&target->pids, pid) && ptd_pids_add(&target->pids, pid) < 0) ||
                    (!ptd_pids_contain(&target->tids, *tid) && ptd_pids_add(&target->tids, *tid) < 0))
                        return ptd_error_oom(err);
        }
        return 0;
}

int ptd_target_init(ptd_target *target, const ptd_recorder_options *options, const char *mount,
                    ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = -1;
        uint64_t id;
        int r;

        *target = (ptd_target){ .kind = options->target, .mount = mount };
        if (options->no_cgroup_filter && (options->target != PTD_TARGET_PROCESS || !options->per_cpu))
                return ptd_error_set(
                        err, -EINVAL,
                        "--no-cgroup-filter goes with --pid and --per-cpu; add them or leave it out");
        if (options->target == PTD_TARGET_PROCESS)
                return init_process(target, options, err);
        if (options->target == PTD_TARGET_THREADS)
                return init_threads(target, options, err);

        target->wide = true;
        if (options->target == PTD_TARGET_ALL)
                return 0;
        r = ptd_cgroup_normalize(mount, options->cgroup ?: "", &target->cgroup, err);
        if (r < 0)
                return r;
        fd = ptd_cgroup_open(mount, target->cgroup, &id, err);
        return PTD_MIN(fd, 0);
}

void ptd_target_clear(ptd_target *target) {
        ptd_pids_clear(&target->pids);
        ptd_pids_clear(&target->tids);
        free(PTD_STEAL(target->cgroup));
}

int ptd_scope_open(const char *mount, const char *cgroup, ptd_scope *ret, uint64_t *ret_id, ptd_error *err) {
        int fd;

        if (!cgroup) {
                *ret = (ptd_scope){ .kind = PTD_SCOPE_ALL };
                *ret_id = 0;
                return 0;
        }
        fd = ptd_cgroup_open(mount, cgroup, ret_id, err);
        if (fd < 0)
                return fd;
        *ret = (ptd_scope){ .kind = PTD_SCOPE_CGROUP, .cgroup_fd = fd };
        return 0;
}

int ptd_target_open_scope(const ptd_target *target, ptd_scope *ret, uint64_t *ret_id, ptd_error *err) {
        if (target->wide)
                return ptd_scope_open(target->mount, target->cgroup, ret, ret_id, err);
        *ret = (ptd_scope){ .kind = PTD_SCOPE_PROCESSES, .ids = &target->pids };
        *ret_id = 0;
        return 0;
}

void ptd_scope_close(ptd_scope *scope) {
        if (scope->kind == PTD_SCOPE_CGROUP)
                ptd_closep(&scope->cgroup_fd);
}

int ptd_target_list(const ptd_target *target, ptd_pids *pids) {
        if (target->kind == PTD_TARGET_ALL)
                return ptd_list_processes(pids);
        if (target->kind == PTD_TARGET_CGROUP)
                return ptd_cgroup_list_processes(target->mount, target->cgroup, pids);
        PTD_FOREACH(pid, target->pids.items, target->pids.count)
                if (ptd_process_of(*pid) != -ESRCH && ptd_pids_add(pids, *pid) < 0)
                        return -ENOMEM;
        return 0;
}

bool ptd_target_covers(const ptd_target *target, pid_t pid) {
        PTD_AUTO(ptd_freep) char *cgroup = NULL;

        if (target->kind == PTD_TARGET_ALL)
                return true;
        if (target->kind != PTD_TARGET_CGROUP)
                return ptd_pids_contain(&target->pids, pid);
        return ptd_cgroup_of(pid, &cgroup) >= 0 && ptd_cgroup_contains(target->cgroup, cgroup);
}
