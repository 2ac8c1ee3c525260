#include "daemon/capture/host/cgroup.h"

#include <limits.h>
#include <sys/stat.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

/* Holds every pid that Linux can have. */
#define MAX_LIST_BYTES (64 * PTD_MIB)

int ptd_cgroup_find_mount(char **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *mount = NULL;
        int r = ptd_cgroup_mount_point(&mount);

        if (r == -ENOMEDIUM)
                return ptd_error_set(
                        err, -EOPNOTSUPP,
                        "cgroup v2 is not mounted; boot with systemd.unified_cgroup_hierarchy=1, "
                        "or record with --pid");
        if (r < 0)
                return ptd_error_set(err, r, "Cannot read /proc/self/mounts: %m");
        *ret = PTD_STEAL(mount);
        return 0;
}

void ptd_cgroup_widen(char *path, const char *other) {
        while (!ptd_cgroup_contains(path, other)) {
                char *slash = strrchr(path, '/');

                slash[slash == path] = '\0';
        }
}

int ptd_cgroup_open(const char *mount, const char *path, uint64_t *ret_id, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *full = ptd_format("%s%s", mount, path);
        PTD_AUTO(ptd_closep) int fd = -1;
        struct stat st;

        if (!full)
                return ptd_error_oom(err);
        fd = open(full, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
                return ptd_error_set(err, -ENOENT,
                                     "There is no cgroup %s; systemd-cgls lists the ones that exist", path);
        if (fd < 0 || fstat(fd, &st) < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot open cgroup %s: %m", path);
        *ret_id = st.st_ino;
        return PTD_STEAL_FD(fd);
}

uint64_t ptd_cgroup_id(const char *mount, const char *path) {
        char full[PATH_MAX];
        struct stat st;

        snprintf(full, sizeof(full), "%s%s", mount, path);
        return stat(full, &st) < 0 ? 0 : st.st_ino;
}

void ptd_cgroup_mark_cpus(const char *mount, const char *path, bool *marks, size_t n_marks) {
        /* The root's leaves out the CPUs of partitions, and those that are offline for now. */
        for (const char *end = path + strlen(path); end > path + 1; end = memrchr(path, '/', end - path)) {
                PTD_AUTO(ptd_freep) char *list = NULL;
                char file[PATH_MAX];

                snprintf(file, sizeof(file), "%s%.*s/cpuset.cpus.effective", mount, (int) (end - path),
                         path);
                if (ptd_read_line(AT_FDCWD, file, &list) >= 0 &&
                    ptd_cpu_list_parse(list, marks, n_marks) > 0)
                        return;
        }
        memset(marks, true, n_marks);
}

static int list_one(const char *mount, const char *path, ptd_pids *pids) {
        PTD_AUTO(ptd_freep) char *file = ptd_format("%s%s/cgroup.procs", mount, path), *list = NULL;
        int r = file ? ptd_read_file(AT_FDCWD, file, MAX_LIST_BYTES, &list, NULL) : -ENOMEM;

        /* It fails for a cgroup that has just gone, and for a threaded one, whose processes its domain
         * lists. */
        if (r < 0)
                return r == -EMFILE || r == -ENOMEM ? r : 0;
        for (char *rest = list, *line; (line = strsep(&rest, "\n"));) {
                pid_t pid = (pid_t) strtol(line, NULL, 10);

                /* A process from outside the daemon's pid namespace is listed as 0. */
                if (pid > 0 && ptd_pids_add(pids, pid) < 0)
                        return -ENOMEM;
        }
        return 0;
}

typedef struct path_stack {
        char **items;
        size_t count;
} path_stack;

static void path_stack_clear(path_stack *stack) {
        PTD_FOREACH(path, stack->items, stack->count)
                free(*path);
        free(stack->items);
}

static int push(path_stack *stack, const char *parent, const char *name) {
        char **slot = PTD_APPEND(stack->items, stack->count);

        if (slot)
                *slot = ptd_format("%s/%s", parent, name);
        return slot && *slot ? 0 : -ENOMEM;
}

static int push_children(path_stack *stack, const char *mount, const char *path) {
        PTD_AUTO(ptd_freep) char *full = ptd_format("%s%s", mount, path);
        PTD_AUTO(closedirp) DIR *dir = full ? opendir(full) : NULL;
        const struct dirent *entry;

        if (!dir)
                return errno == EMFILE || errno == ENOMEM ? -errno : 0;
        for (errno = 0; (entry = readdir(dir)); errno = 0)
                if (entry->d_type == DT_DIR && !ptd_streq(entry->d_name, ".") &&
                    !ptd_streq(entry->d_name, "..") && push(stack, path, entry->d_name) < 0)
                        return -ENOMEM;
        return errno == ENOMEM ? -ENOMEM : 0;
}

/* fts_open() is no help: in glibc 2.36 it crashes when an allocation fails. */
int ptd_cgroup_list_processes(const char *mount, const char *path, ptd_pids *pids) {
        PTD_AUTO(path_stack_clear) path_stack stack = { 0 };
        int r = push(&stack, "", path + 1);

        while (r >= 0 && stack.count > 0) {
                PTD_AUTO(ptd_freep) char *next = stack.items[--stack.count];

                r = list_one(mount, next, pids);
                if (r >= 0)
                        r = push_children(&stack, mount, next);
        }
        return r;
}
