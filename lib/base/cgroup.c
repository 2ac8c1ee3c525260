#include "lib/base/cgroup.h"

#include <ctype.h>
#include <mntent.h>

#include "lib/base/file.h"
#include "lib/base/text.h"

#define USUAL_MOUNT "/sys/fs/cgroup"
PTD_DEFINE_CLEANUP(FILE, endmntent)

int ptd_cgroup_mount_point(char **ret) {
        PTD_AUTO(endmntentp) FILE *mounts = setmntent("/proc/self/mounts", "re");

        if (!mounts)
                return ptd_errno();

        for (const struct mntent *entry; (entry = getmntent(mounts));)
                if (ptd_streq(entry->mnt_type, "cgroup2")) {
                        *ret = strdup(entry->mnt_dir);
                        return *ret ? 0 : -ENOMEM;
                }
        return -ENOMEDIUM;
}

int ptd_cgroup_of(pid_t pid, char **ret) {
        PTD_AUTO(ptd_freep) char *text = NULL;
        char path[32], *state;
        int r;

        snprintf(path, sizeof(path), "/proc/%d/cgroup", pid);
        r = ptd_read_file(AT_FDCWD, path, 64 * PTD_KIB, &text, NULL);
        if (r < 0)
                return r == -ENOENT ? -ESRCH : r;

        for (char *line = strtok_r(text, "\n", &state); line; line = strtok_r(NULL, "\n", &state))
                if (ptd_skip_prefix(line, "0::/")) {
                        *ret = strdup(line + strlen("0::"));
                        return *ret ? 0 : -ENOMEM;
                }
        return -ENODATA;
}

bool ptd_cgroup_contains(const char *ancestor, const char *path) {
        const char *rest = ptd_skip_prefix(path, ancestor);

        return rest && (*rest == '\0' || *rest == '/' || ptd_streq(ancestor, "/"));
}

/* Writes the components of text after single slashes. result has room for two more bytes than text. */
static int clean_path(char *text, char *result) {
        char *end = result, *state;

        for (char *part = strtok_r(text, "/", &state); part; part = strtok_r(NULL, "/", &state)) {
                if (ptd_streq(part, ".."))
                        return -EINVAL;
                if (!ptd_streq(part, "."))
                        end = stpcpy(stpcpy(end, "/"), part);
        }
        if (end == result)
                stpcpy(end, "/");
        return 0;
}

int ptd_cgroup_normalize(const char *mount, const char *typed, char **ret, ptd_error *err) {
        const char *start = typed + strspn(typed, " \t"), *rest;
        PTD_AUTO(ptd_freep) char *text = strdup(ptd_skip_prefix(start, "0::") ?: start);
        PTD_AUTO(ptd_freep) char *path = malloc(strlen(typed) + 2);

        if (!text || !path)
                return ptd_error_oom(err);
        for (size_t n = strlen(text); n > 0 && isspace((unsigned char) text[n - 1]); n--)
                text[n - 1] = '\0';
        if (!*text || clean_path(text, path) < 0)
                return ptd_error_set(err, -EINVAL,
                                     "\"%s\" is not a cgroup path; give it as /proc/PID/cgroup shows it",
                                     typed);

        rest = path;
        if (ptd_cgroup_contains(mount, path))
                rest += strlen(mount);
        else if (ptd_cgroup_contains(USUAL_MOUNT, path))
                rest += strlen(USUAL_MOUNT);
        *ret = strdup(*rest ? rest : "/");
        return *ret ? 0 : ptd_error_oom(err);
}

bool ptd_cgroup_is_root(const char *typed) {
        PTD_AUTO(ptd_freep) char *mount = NULL, *path = NULL;

        ptd_cgroup_mount_point(&mount);
        return ptd_cgroup_normalize(mount ?: USUAL_MOUNT, typed, &path, NULL) >= 0 && ptd_streq(path, "/");
}
