/* What the verbs that talk to the daemon share. */
#pragma once

#include "ctl/output.h"
#include "ctl/verb.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/control/client.h"

/* --name, for CTL_OPTIONS_FROM, and its value. */
extern const ctl_option ctl_name_options[];
extern const char *ctl_recording_name;

/* Calls a method on a connection of its own, with at most one parameter: none if value is NULL. */
int ctl_call(const char *method, const char *key, const char *value, yajl_val *ret, ptd_error *err);

/* Prints a reply, or a part of one, for --json. */
int ctl_print_reply(yajl_val reply, ptd_error *err);

/* A string member, or "" if there is none. */
const char *ctl_text(yajl_val object, const char *key);

/* A number of bytes, as people read it. */
ptd_quantity ctl_size(yajl_val object, const char *key);
