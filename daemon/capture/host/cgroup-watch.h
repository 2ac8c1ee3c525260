/* Tells when a cgroup may have been made again, or a process moved into it. Events on a removed cgroup just
 * fall silent, and the kernel has no record for either. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/array.h"

typedef struct ptd_follower {
        void (*on_change)(void *userdata);
        void *userdata;

        sd_event_source *source;
        int *watches;
        size_t n_watches;
} ptd_follower;

/* Watches what exists of the path now, so call it again after each change. */
int ptd_follower_watch(ptd_follower *follower, sd_event *event, const char *mount, const char *cgroup);
void ptd_follower_close(ptd_follower *follower);
