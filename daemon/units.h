/* Finding a systemd unit's cgroup, over the system bus. */
#pragma once

#include <systemd/sd-bus.h>

#include "lib/base/error.h"

/* Connects on first use, and again after the bus has gone. Zeroed but for event, it is ready. */
typedef struct ptd_units {
        sd_event *event;
        sd_bus *bus;
        void (*on_disconnect)(void *userdata); /* every watch has ended */
        void *userdata;
} ptd_units;

void ptd_units_clear(ptd_units *units);

/* Checks a name, and adds ".service" to one without a type. */
int ptd_unit_complete_name(char **name, ptd_error *err);

typedef struct ptd_unit {
        char *id;     /* its name, if the one asked for is an alias */
        char *cgroup; /* the one that it has or, unless running, is expected to get */
        bool known;   /* systemd has a definition of it */
        bool running;
} ptd_unit;

void ptd_unit_clear(ptd_unit *unit);
int ptd_units_find(ptd_units *units, const char *name, ptd_unit *ret, ptd_error *err);
/* -ENOENT, with the remedy, unless it is running. */
int ptd_unit_require_running(const ptd_unit *unit, ptd_error *err);

/* Calls handler whenever the unit with this id changes state, until the slot is dropped. */
int ptd_units_watch(ptd_units *units, const char *id, sd_bus_message_handler_t handler, void *userdata,
                    sd_bus_slot **ret, ptd_error *err);

/* Where systemd puts a unit of a slice: "a-b.slice" and "c.service" give /a.slice/a-b.slice/c.service. */
char *ptd_unit_expected_cgroup(const char *slice, const char *id);
