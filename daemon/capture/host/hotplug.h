/* Tells when a CPU comes online or goes offline, from the kernel's uevents. */
#pragma once

#include <systemd/sd-event.h>

#include "lib/base/macro.h"

typedef struct ptd_hotplug {
        void (*on_change)(int cpu, bool online, void *userdata);
        void *userdata;
        sd_event_source *source;
} ptd_hotplug;

int ptd_hotplug_watch(ptd_hotplug *hotplug, sd_event *event);
/* Reads a uevent's first line. Returns the CPU, or -1 if it is about something else. */
int ptd_hotplug_parse(const char *line, bool *ret_online);
