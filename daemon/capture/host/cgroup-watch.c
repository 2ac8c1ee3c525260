#include "daemon/capture/host/cgroup-watch.h"

#include <limits.h>
#include <sys/inotify.h>

#include "lib/base/text.h"

static int on_events(PTD_UNUSED sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                     void *userdata) {
        char buffer[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
        ptd_follower *follower = userdata;

        if (read(fd, buffer, sizeof(buffer)) > 0)
                follower->on_change(follower->userdata);
        return 0;
}

static int open_source(ptd_follower *follower, sd_event *event) {
        int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), r;

        if (fd < 0)
                return ptd_errno();
        r = sd_event_add_io(event, &follower->source, fd, EPOLLIN, on_events, follower);
        if (r < 0) {
                close(fd);
                return r;
        }
        sd_event_source_set_io_fd_own(follower->source, true);
        return sd_event_source_set_priority(follower->source, SD_EVENT_PRIORITY_IMPORTANT);
}

/* Each level of the path has its slot, so that the watch on a directory that has been replaced goes. */
static int watch(ptd_follower *follower, size_t level, const char *path, uint32_t mask) {
        int fd = sd_event_source_get_io_fd(follower->source);
        int id = inotify_add_watch(fd, path, mask), old;

        if (id < 0 && errno != ENOENT)
                return ptd_errno();
        if (level == follower->n_watches && !PTD_APPEND(follower->watches, follower->n_watches))
                return -ENOMEM;
        old = PTD_EXCHANGE(follower->watches[level], id);
        if (old > 0 && old != id)
                inotify_rm_watch(fd, old);
        return 0;
}

int ptd_follower_watch(ptd_follower *follower, sd_event *event, const char *mount, const char *cgroup) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s%s/cgroup.procs", mount, cgroup);
        size_t level = 0;
        char *last;
        int r;

        if (!path)
                return -ENOMEM;
        r = follower->source ? 0 : open_source(follower, event);

        /* From the top down, so that whatever is made meanwhile is either seen or reported. */
        last = strrchr(path, '/');
        for (char *slash = path + strlen(mount); r >= 0 && slash != last; slash = strchr(slash + 1, '/')) {
                *slash = '\0';
                r = watch(follower, level++, path, IN_CREATE);
                *slash = '/';
        }
        return r < 0 ? r : watch(follower, level, path, IN_MODIFY);
}

void ptd_follower_close(ptd_follower *follower) {
        sd_event_source_disable_unref(follower->source);
        free(follower->watches);
}
