#include "ctl/record/cgroup.h"

#include <sys/stat.h>

#include "ctl/output.h"
#include "lib/base/cgroup.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define PROC_FILE_LIMIT_BYTES (16 * PTD_MIB)
/* Members may fork while they are being moved out. */
#define REMOVAL_ATTEMPTS 50
#define REMOVAL_INTERVAL_USEC 10000

static int move_process(const char *directory, const char *relative_file, pid_t pid) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s/%s", directory, relative_file);
        PTD_AUTO(ptd_closep) int fd = -1;

        if (!path)
                return -ENOMEM;

        fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0 || dprintf(fd, "%d\n", pid) < 0)
                return ptd_errno();
        return 0;
}

int ctl_cgroup_create(ctl_cgroup *cgroup, pid_t member, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *mount_point = NULL, *own = NULL, *directory = NULL;
        int r;

        r = ptd_cgroup_mount_point(&mount_point);
        if (r >= 0)
                r = ptd_cgroup_of(getpid(), &own);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot find the cgroup v2 hierarchy: %m");

        directory = ptd_format("%s%s/ptd-record-%d", mount_point, ptd_streq(own, "/") ? "" : own, member);
        if (!directory)
                return ptd_error_oom(err);
        if (mkdir(directory, 0755) < 0)
                return ptd_error_set(err, -errno, "Cannot make the cgroup %s: %m", directory);

        r = move_process(directory, "cgroup.procs", member);
        if (r < 0) {
                rmdir(directory);
                return ptd_error_set(err, r, "Cannot move the command into %s: %m", directory);
        }

        cgroup->path = directory + strlen(mount_point);
        cgroup->directory = PTD_STEAL(directory);
        return 0;
}

static void release_members(const char *directory) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s/cgroup.procs", directory), *text = NULL;
        char *at, *end;

        if (!path || ptd_read_file(AT_FDCWD, path, PROC_FILE_LIMIT_BYTES, &text, NULL) < 0)
                return;

        for (at = text;; at = end) {
                long pid = strtol(at, &end, 10);

                if (end == at)
                        return;
                /* 0 stands for a process of another pid namespace, but written back it means the writer. */
                if (pid > 0)
                        (void) move_process(directory, "../cgroup.procs", (pid_t) pid);
        }
}

void ctl_cgroup_remove(ctl_cgroup *cgroup) {
        PTD_AUTO(ptd_freep) char *directory = PTD_STEAL(cgroup->directory);

        if (!directory)
                return;

        for (int attempt = 1; rmdir(directory) < 0 && errno != ENOENT; attempt++) {
                if (errno != EBUSY || attempt == REMOVAL_ATTEMPTS) {
                        ctl_warn("Cannot remove the cgroup %s: %s", directory, strerror(errno));
                        return;
                }
                release_members(directory);
                usleep(REMOVAL_INTERVAL_USEC);
        }
}
