/* Finds where a function begins before a recording starts, so that a wrong name is refused and the first
 * call is caught. The daemon finds it by itself in files that come later. */
#pragma once

#include "lib/base/json.h"
#include "lib/control/function-spec.h"

/* Writes the members of a Trigger that are about its function. It looks in the file that the function names,
 * or else in all that the processes, a JSON array of pids, have mapped. With none, that is left to the
 * daemon if may_be_idle is set. */
int ctl_function_write(ptd_json *json, const ptd_function_spec *function, yajl_val pids, bool may_be_idle,
                       ptd_error *err);
