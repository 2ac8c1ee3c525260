#include "daemon/capture/host/cgroup-watch.h"

#include <limits.h>
#include <sys/inotify.h>

#include "lib/base/text.h"

/* A directory reports writes to any of its files. The event of a file's own watch has no name. */
static bool matters(const struct inotify_event *event) {
        return !(event->mask & IN_MODIFY) || event->len == 0 ||
               ptd_skip_prefix(event->name, "cpuset.cpus") ||
               ptd_streq(event->name, "cgroup.subtree_control");
}

static int on_events(PTD_UNUSED sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                     void *userdata) {
        _Alignas(struct inotify_event) char buffer[16 * (sizeof(struct inotify_event) + NAME_MAX + 1)];
        ssize_t size = read(fd, buffer, sizeof(buffer));
        ptd_cgroup_watch *watch = userdata;

        for (const char *at = buffer; at < buffer + size;) {
                const struct inotify_event *event = (const void *) at;

                if (matters(event)) {
                        watch->on_change(watch->userdata);
                        break;
                }
                at += sizeof(*event) + event->len;
        }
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
        for (char *slash = path + strlen(mount); r >= 0 && slash; slash = strchr(slash + 1, '/')) {
                *slash = '\0';
                r = watch_level(watch, level++, path, slash == last ? IN_MODIFY : IN_CREATE | IN_MODIFY);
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
