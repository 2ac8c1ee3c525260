#include "lib/base/stage.h"

#include <inttypes.h>
#include <libgen.h>
#include <sys/random.h>

#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"

struct ptd_stage {
        char *path, *name;
        char hidden[sizeof(PTD_STAGE_PREFIX) + 16];
        int parent_fd, fd;
        bool replace, directory, proxied;
        bool pending; /* the hidden name exists */
};

static const ptd_stage_proxy *stage_proxy;

void ptd_stage_set_proxy(const ptd_stage_proxy *proxy) {
        stage_proxy = proxy;
}

int ptd_stage_explain(const char *path, int code, ptd_error *err) {
        switch (-code) {
        case EEXIST:
        case ENOTEMPTY:
                return ptd_error_set(err, -EEXIST, "%s already exists; choose another name or remove it",
                                     path);
        case ENOENT:
                return ptd_error_set(err, code, "The directory for %s does not exist; create it first",
                                     path);
        case ENOSPC:
        case EDQUOT:
                return ptd_error_set(err, code, "Cannot write %s: %m; free some space or write elsewhere",
                                     path);
        case EACCES:
        case EPERM:
        case EROFS:
                return ptd_error_set(err, code, "Cannot write %s: %m; choose a place that is writable",
                                     path);
        default:
                return ptd_error_set(err, code, "Cannot write %s: %m", path);
        }
}

static int open_parent(ptd_stage *stage, int dir_fd, const char *path) {
        PTD_AUTO(ptd_freep) char *for_parent = strdup(path), *for_name = strdup(path);

        stage->path = strdup(path);
        stage->name = for_name ? strdup(basename(for_name)) : NULL;
        if (!for_parent || !stage->path || !stage->name)
                return -ENOMEM;

        stage->parent_fd = openat(dir_fd, dirname(for_parent), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        return stage->parent_fd < 0 ? ptd_errno() : 0;
}

static int open_scratch(ptd_stage *stage, const char *path) {
        stage->path = strdup(path);
        if (!stage->path)
                return -ENOMEM;
        stage->parent_fd = stage_proxy->open_scratch(path);
        return PTD_MIN(stage->parent_fd, 0);
}

static bool is_taken(const ptd_stage *stage) {
        struct stat st;

        return stage->proxied ? lstat(stage->path, &st) == 0
                              : fstatat(stage->parent_fd, stage->name, &st, AT_SYMLINK_NOFOLLOW) == 0;
}

static int create_hidden(ptd_stage *stage, mode_t mode) {
        int flags = stage->directory ? O_RDONLY | O_DIRECTORY : O_RDWR | O_CREAT | O_EXCL;
        uint64_t token;

        if (!stage->replace && is_taken(stage))
                return -EEXIST;
        if (getrandom(&token, sizeof(token), GRND_INSECURE) < 0)
                return ptd_errno();
        snprintf(stage->hidden, sizeof(stage->hidden), PTD_STAGE_PREFIX "%016" PRIx64, token);
        ptd_cleanup_path_remember(stage->parent_fd, stage->hidden);

        if (stage->directory && mkdirat(stage->parent_fd, stage->hidden, mode) < 0)
                return ptd_errno();
        stage->fd = openat(stage->parent_fd, stage->hidden, flags | O_NOFOLLOW | O_CLOEXEC, mode);
        stage->pending = stage->directory || stage->fd >= 0;
        return stage->fd < 0 ? ptd_errno() : 0;
}

int ptd_stage_new(int dir_fd, const char *path, mode_t mode, bool replace, ptd_stage **ret, ptd_error *err) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = malloc(sizeof(*stage));
        int r;

        if (!stage)
                return ptd_error_oom(err);

        *stage = (ptd_stage){ .parent_fd = -1, .fd = -1, .replace = replace, .directory = S_ISDIR(mode) };
        stage->proxied = stage_proxy && dir_fd == AT_FDCWD && stage_proxy->covers(path);
        r = (stage->proxied ? open_scratch(stage, path) : open_parent(stage, dir_fd, path))
                    ?: create_hidden(stage, mode & ~S_IFMT);
        if (r < 0)
                return ptd_stage_explain(path, r, err);

        *ret = PTD_STEAL(stage);
        return 0;
}

int ptd_stage_fd(const ptd_stage *stage) {
        return stage->fd;
}

/* For NFS and 9p, which lack RENAME_NOREPLACE: takes the name with a call that never replaces. */
static int claim_and_rename(const ptd_stage *stage, int from_fd, const char *hidden) {
        int parent = stage->parent_fd, r;

        if (stage->directory ? mkdirat(parent, stage->name, 0700) : mknodat(parent, stage->name, 0600, 0))
                return ptd_errno();
        if (renameat(from_fd, hidden, parent, stage->name) == 0)
                return 0;

        r = ptd_errno();
        unlinkat(parent, stage->name, stage->directory ? AT_REMOVEDIR : 0);
        return r;
}

static int publish(const ptd_stage *stage, int from_fd, const char *hidden) {
        unsigned flags = stage->replace ? 0 : RENAME_NOREPLACE;
        int r = 0;

        if (renameat2(from_fd, hidden, stage->parent_fd, stage->name, flags) < 0)
                r = errno == EINVAL && flags ? claim_and_rename(stage, from_fd, hidden) : ptd_errno();
        /* The result is whole and visible by now, so a failure to make its name durable does not undo it. */
        if (r == 0)
                fsync(stage->parent_fd);
        return r;
}

int ptd_stage_publish(int scratch_fd, const char *hidden, const char *path, bool replace) {
        PTD_AUTO(ptd_stage_freep) ptd_stage *stage = NULL;
        struct stat st;

        if (fstatat(scratch_fd, hidden, &st, AT_SYMLINK_NOFOLLOW) < 0)
                return ptd_errno();
        stage = malloc(sizeof(*stage));
        if (!stage)
                return -ENOMEM;
        *stage = (ptd_stage){
                .parent_fd = -1, .fd = -1, .replace = replace, .directory = S_ISDIR(st.st_mode)
        };
        return open_parent(stage, AT_FDCWD, path) ?: publish(stage, scratch_fd, hidden);
}

int ptd_stage_commit(ptd_stage *stage, ptd_error *err) {
        int r = fsync(stage->fd) < 0 ? ptd_errno() : 0;

        if (r == 0)
                r = stage->proxied ? stage_proxy->publish(stage->hidden, stage->path, stage->replace)
                                   : publish(stage, stage->parent_fd, stage->hidden);
        if (r < 0)
                return ptd_stage_explain(stage->path, r, err);
        stage->pending = false;
        return 0;
}

void ptd_stage_free(ptd_stage *stage) {
        if (!stage)
                return;

        /* First, so that removing has a descriptor to work with when they have run out. */
        ptd_closep(&stage->fd);
        if (stage->pending)
                ptd_remove_tree(stage->parent_fd, stage->hidden);
        ptd_cleanup_path_forget(stage->hidden);
        ptd_closep(&stage->parent_fd);
        free(stage->name);
        free(stage->path);
        free(stage);
}
