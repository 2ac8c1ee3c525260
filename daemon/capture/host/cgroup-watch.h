/* Tells when a cgroup may have been made, a process moved into it, or its cpuset changed. Events on a
 * removed cgroup just fall silent, and the kernel has no record for any of this. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/array.h"
#include "lib/base/error.h"

/* Set the first two fields, and leave the rest zero. */
typedef struct ptd_cgroup_watch {
        void (*on_change)(void *userdata);
        void *userdata;

        sd_event_source *source;
        int *levels; /* an inotify watch for each part of the path */
        size_t n_levels;
} ptd_cgroup_watch;

/* Watches what exists of the path now, so call it again after each change. */
int ptd_cgroup_watch_update(ptd_cgroup_watch *watch, sd_event *event, const char *mount, const char *cgroup,
                            ptd_error *err);
/* It can be updated again afterwards. on_change may call this. */
void ptd_cgroup_watch_close(ptd_cgroup_watch *watch);
