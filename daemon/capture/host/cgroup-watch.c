#include "daemon/capture/host/cgroup-watch.h"

#include <limits.h>
#include <sys/inotify.h>

#include "lib/base/text.h"

static int on_events(PTD_UNUSED sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                     void *userdata) {
        char buffer[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
        ptd_cgroup_watch *watch = userdata;

        if (read(fd, buffer, sizeof(buffer)) > 0)
                watch->on_change(watch->userdata);
        return 0;
}

static int open_source(ptd_cgroup_watch *watch, sd_event *event) {
        int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC), r;

        if (fd < 0)
                return ptd_errno();
        r = sd_event_add_io(event, &watch->source, fd, EPOLLIN, on_events, watch);
        if (r < 0) {
                close(fd);
                return r;
        }
        sd_event_source_set_io_fd_own(watch->source, true);
        return sd_event_source_set_priority(watch->source, SD_EVENT_PRIORITY_IMPORTANT);
}

/* Each level of the path has its slot, so that the watch on a directory that has been replaced goes. */
static int watch_level(ptd_cgroup_watch *watch, size_t level, const char *path, uint32_t mask) {
        int fd = sd_event_source_get_io_fd(watch->source);
        int id = inotify_add_watch(fd, path, mask), old;

        if (id < 0 && errno != ENOENT)
                return ptd_errno();
        if (level == watch->n_levels && !PTD_APPEND(watch->levels, watch->n_levels))
                return -ENOMEM;
        old = PTD_EXCHANGE(watch->levels[level], id);
        if (old > 0 && old != id)
                inotify_rm_watch(fd, old);
        return 0;
}

static int watch_path(ptd_cgroup_watch *watch, sd_event *event, const char *mount, const char *cgroup) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s%s/cgroup.procs", mount, cgroup);
        size_t level = 0;
        char *last;
        int r;

        if (!path)
                return -ENOMEM;
        r = watch->source ? 0 : open_source(watch, event);

        /* From the top down, so that whatever is made meanwhile is either seen or reported. */
        last = strrchr(path, '/');
        for (char *slash = path + strlen(mount); r >= 0 && slash != last; slash = strchr(slash + 1, '/')) {
                *slash = '\0';
                r = watch_level(watch, level++, path, IN_CREATE);
                *slash = '/';
        }
        return r < 0 ? r : watch_level(watch, level, path, IN_MODIFY);
}

int ptd_cgroup_watch_update(ptd_cgroup_watch *watch, sd_event *event, const char *mount, const char *cgroup,
                            ptd_error *err) {
        int r = watch_path(watch, event, mount, cgroup);

        if (r < 0)
                return ptd_error_set(err, r,
                                     "Cannot watch cgroup %s (%m); check the limits in /proc/sys/fs/inotify",
                                     cgroup);
        return 0;
}

void ptd_cgroup_watch_close(ptd_cgroup_watch *watch) {
        watch->source = sd_event_source_disable_unref(watch->source);
        free(PTD_STEAL(watch->levels));
        watch->n_levels = 0;
}
