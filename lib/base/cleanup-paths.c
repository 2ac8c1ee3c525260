#include "lib/base/cleanup-paths.h"

#include <stdatomic.h>

#include "lib/base/array.h"
#include "lib/base/file.h"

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
