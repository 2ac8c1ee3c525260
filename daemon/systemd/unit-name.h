/* What follows from the name of a systemd unit, without asking systemd. */
#pragma once

#include "lib/base/error.h"

/* systemd's name on the bus, and the start of its interfaces' names. */
#define PTD_SYSTEMD "org.freedesktop.systemd1"

/* Checks a name, and adds ".service" to one without a type. */
int ptd_unit_complete_name(char **name, ptd_error *err);

/* For a completed name: the D-Bus interface that has the unit's ControlGroup and Slice. */
const char *ptd_unit_interface(const char *name);

/* Where systemd puts a unit of a slice: "a-b.slice" and "c.service" give /a.slice/a-b.slice/c.service. */
char *ptd_unit_expected_cgroup(const char *slice, const char *id);
