#include "ctl/control/cgroup.h"

#include <mntent.h>
#include <sys/stat.h>

#include "ctl/output.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

#define PROC_FILE_LIMIT_BYTES (16 * PTD_MIB)
/* Members may fork while they are being moved out. */
#define REMOVAL_ATTEMPTS 50
#define REMOVAL_INTERVAL_USEC 10000

static int find_mount_point(char **ret) {
        FILE *mounts = setmntent("/proc/self/mounts", "re");
        const struct mntent *mount;
        int r = -ENOENT;

        if (!mounts)
                return ptd_errno();

        while (r == -ENOENT && (mount = getmntent(mounts)))
                if (ptd_streq(mount->mnt_type, "cgroup2")) {
                        *ret = strdup(mount->mnt_dir);
                        r = *ret ? 0 : -ENOMEM;
                }

        endmntent(mounts);
        return r;
}

/* The root comes back as "", so that a child's path can always be appended. */
static int read_own_path(char **ret) {
        PTD_AUTO(ptd_freep) char *text = NULL;
        char *rest, *line;
        int r;

        r = ptd_read_file(AT_FDCWD, "/proc/self/cgroup", PROC_FILE_LIMIT_BYTES, &text, NULL);
        if (r < 0)
                return r;

        for (rest = text; (line = strsep(&rest, "\n"));) {
                const char *path = ptd_skip_prefix(line, "0::");

                if (path)
                        return ptd_set_string(ret, ptd_streq(path, "/") ? "" : path);
        }
        return -ENOENT;
}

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

        r = find_mount_point(&mount_point);
        if (r >= 0)
                r = read_own_path(&own);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot find the cgroup v2 hierarchy: %m");

        directory = ptd_format("%s%s/ptd-record-%d", mount_point, own, member);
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
