#include "lib/base/cleanup-paths.h"

#include <stdatomic.h>

#include "lib/base/array.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

typedef struct cleanup_path {
        atomic_bool taken;
        pid_t owner; /* a forked child inherits the table */
        int dir_fd;
        const char *_Atomic path; /* set last */
} cleanup_path;

static cleanup_path places[8];

void ptd_cleanup_path_remember(int dir_fd, const char *path) {
        PTD_FOREACH(place, places, PTD_ELEMENTS(places))
                if (!atomic_exchange(&place->taken, true)) {
                        place->owner = getpid();
                        place->dir_fd = dir_fd;
                        place->path = path;
                        return;
                }
}

void ptd_cleanup_path_forget(const char *path) {
        PTD_FOREACH(place, places, PTD_ELEMENTS(places))
                if (place->path == path) {
                        place->path = NULL;
                        place->taken = false;
                }
}

void ptd_cleanup_paths_remove(void) {
        PTD_FOREACH(place, places, PTD_ELEMENTS(places)) {
                const char *path = place->path;

                if (path && place->owner == getpid())
                        ptd_remove_tree(place->dir_fd, path);
        }
}

void ptd_remove_treep(char **path) {
        if (!*path)
                return;
        ptd_remove_tree(AT_FDCWD, *path);
        ptd_cleanup_path_forget(*path);
        free(*path);
}

int ptd_make_temporary_directory(char **ret) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s/ptd-XXXXXX", secure_getenv("TMPDIR") ?: "/tmp");

        if (!path)
                return -ENOMEM;
        if (!mkdtemp(path))
                return ptd_errno();

        ptd_cleanup_path_remember(AT_FDCWD, path);
        *ret = PTD_STEAL(path);
        return 0;
}
