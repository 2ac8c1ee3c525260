#include "ctl/debug/core-file.h"

#include <elf.h>
#include <glob.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/wait.h>

#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/bundle/libarchive.h"

/* A file under $TMPDIR that lasts only as long as it is open or mapped. */
static int open_scratch(ptd_error *err) {
        PTD_AUTO(ptd_remove_treep) char *directory = NULL;
        PTD_AUTO(ptd_freep) char *path = NULL;
        int r = ptd_make_temporary_directory(&directory);

        if (r == 0 && !(path = ptd_format("%s/core", directory)))
                r = -ENOMEM;
        if (r == 0 && (r = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600)) < 0)
                r = ptd_errno();
        return r < 0 ? ptd_error_set(err, r, "Cannot make a file in $TMPDIR for the core dump: %m") : r;
}

static int map_scratch(int fd, ptd_blob *ret, ptd_error *err) {
        char path[sizeof("/proc/self/fd/2147483647")];
        int r;

        snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
        r = ptd_blob_map(ret, AT_FDCWD, path);
        return r < 0 ? ptd_error_set(err, r, "Cannot map the unpacked core dump: %m") : 0;
}

/* systemd-coredump writes one of these three. Anything else stays as it is, for the reader to refuse. */
static int unpack(const char *path, ptd_blob *content, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = -1;
        struct archive_entry *entry;
        struct archive *archive;
        ptd_libarchive lib;
        int r = ptd_libarchive_load(&lib, err) ?: (fd = open_scratch(err));

        if (r < 0)
                return r;
        archive = lib.read_new();
        if (!archive)
                return ptd_error_oom(err);

        r = 0;
        if (lib.read_support_filter_zstd(archive) == ARCHIVE_OK &&
            lib.read_support_filter_xz(archive) == ARCHIVE_OK &&
            lib.read_support_filter_lz4(archive) == ARCHIVE_OK &&
            lib.read_support_format_raw(archive) == ARCHIVE_OK &&
            lib.read_open_memory(archive, content->data, content->size) == ARCHIVE_OK &&
            lib.read_next_header(archive, &entry) == ARCHIVE_OK &&
            lib.filter_code(archive, 0) != ARCHIVE_FILTER_NONE)
                r = lib.read_data_into_fd(archive, fd) == ARCHIVE_OK
                            ? 1
                            : ptd_error_set(err, -EBADMSG, "Cannot unpack %s into $TMPDIR: %s", path,
                                            lib.error_string(archive) ?: "it is damaged");
        lib.free(archive);
        return r > 0 ? map_scratch(fd, content, err) : r;
}

int ctl_map_core(const char *path, ptd_blob *ret, ptd_error *err) {
        int r = ptd_blob_map(ret, AT_FDCWD, path);

        if (r < 0)
                return ptd_error_set(err, r, "Cannot open the core dump %s: %m", path);
        return ret->size < SELFMAG || memcmp(ret->data, ELFMAG, SELFMAG) == 0 ? 0 : unpack(path, ret, err);
}

/* The path has a star for each part of core_pattern that the daemon did not know. */
static int map_pattern(const char *pattern, ptd_blob *ret, ptd_error *err) {
        PTD_AUTO(globfree) glob_t found = { 0 };

        if (glob(pattern, GLOB_NOESCAPE | GLOB_NOCHECK, NULL, &found) != 0)
                return ptd_error_oom(err);
        if (found.gl_pathc > 1)
                return ptd_error_set(err, -ENOTUNIQ, "Several core dumps match %s; name one with --core",
                                     pattern);
        return ctl_map_core(found.gl_pathv[0], ret, err);
}

static int ask_coredumpctl(const ptd_trigger_record *trigger, ptd_blob *ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *pid = ptd_format("COREDUMP_PID=%" PRId64, trigger->pid);
        PTD_AUTO(ptd_freep) char *boot = ptd_format("_BOOT_ID=%s", trigger->core.boot_id ?: "");
        char *arguments[] = { "coredumpctl", "--quiet", "dump", pid, trigger->core.boot_id ? boot : NULL,
                              NULL };
        PTD_AUTO(ptd_closep) int fd = open_scratch(err);
        posix_spawn_file_actions_t actions;
        int code, status;
        pid_t child;

        if (fd < 0 || !pid || !boot)
                return fd < 0 ? fd : ptd_error_oom(err);
        /* The journal spells the id without the dashes that /proc has. */
        for (char *dash; (dash = strchr(boot, '-'));)
                memmove(dash, dash + 1, strlen(dash));

        posix_spawn_file_actions_init(&actions);
        code = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO)
                       ?: posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0)
                                  ?: posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
        if (code != 0)
                return ptd_error_set(err, -code, "Cannot run coredumpctl to get the core dump: %m");
        if (waitpid(child, &status, 0) < 0 || status != 0)
                return ptd_error_set(err, -ENOENT,
                                     "coredumpctl gave no core dump; \"coredumpctl info %" PRId64
                                     "\" on the host that recorded says why",
                                     trigger->pid);
        return map_scratch(fd, ret, err);
}

int ctl_map_own_core(const ptd_bundle *bundle, ptd_blob *ret, ptd_error *err) {
        const ptd_trigger_record *trigger = &bundle->trigger;

        if (trigger->core.path)
                return map_pattern(trigger->core.path, ret, err);
        if (trigger->core.handler && strstr(trigger->core.handler, "systemd-coredump"))
                return ask_coredumpctl(trigger, ret, err);
        return 0;
}
