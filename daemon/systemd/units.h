/* Finding a systemd unit's cgroup, over the system bus. Nothing here waits for the bus. */
#pragma once

#include <systemd/sd-bus.h>

#include "lib/base/error.h"

/* Connects on first use, and again after the bus has gone. Set all but bus. */
typedef struct ptd_units {
        sd_event *event;
        void (*on_disconnect)(void *userdata); /* every watch has ended */
        void *userdata;

        sd_bus *bus;
} ptd_units;

void ptd_units_clear(ptd_units *units);

typedef struct ptd_unit {
        const char *id;     /* its name, if the one asked for is an alias */
        const char *cgroup; /* the one that it has or, unless running, is expected to get */
        bool known;         /* systemd has a definition of it */
        bool running;
} ptd_unit;

/* -ENOENT, with the remedy, unless it is running. */
int ptd_unit_require_running(const ptd_unit *unit, ptd_error *err);

/* A question to systemd that has not been answered yet. */
typedef struct ptd_lookup ptd_lookup;

/* Gets the unit or, if that is NULL, why there is none. Both last for the call. The lookup is over, and is
 * freed without the handler's help. */
typedef void (*ptd_lookup_handler)(const ptd_unit *unit, const ptd_error *failure, void *userdata);

/* Unless this fails, the loop calls the handler once, within five seconds. */
int ptd_lookup_start(ptd_units *units, const char *name, ptd_lookup_handler handler, void *userdata,
                     ptd_lookup **ret, ptd_error *err);
/* The handler will not be called. lookup may be NULL. */
void ptd_lookup_cancel(ptd_lookup *lookup);

typedef struct ptd_unit_watch ptd_unit_watch;

/* Calls on_change, which must not free the watch, whenever the unit with this id changes state. A lookup
 * that is started afterwards sees each change that the watch came too late for. */
int ptd_unit_watch_new(ptd_units *units, const char *id, void (*on_change)(void *userdata), void *userdata,
                       ptd_unit_watch **ret, ptd_error *err);
/* Whether its bus has gone. */
bool ptd_unit_watch_is_dead(const ptd_unit_watch *watch);
/* watch may be NULL. */
void ptd_unit_watch_free(ptd_unit_watch *watch);
