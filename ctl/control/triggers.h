/* The option --on, which start and record share. */
#pragma once

#include "ctl/verb.h"
#include "lib/base/json.h"

extern const ctl_option ctl_trigger_options[];

bool ctl_triggers_given(void);
int ctl_triggers_check(ptd_error *err);
/* Whether a function is to be looked for in the target's processes. */
bool ctl_triggers_need_processes(void);
/* The elements of Start's "triggers". See ctl_function_write(). */
int ctl_triggers_write(ptd_json *json, yajl_val pids, bool may_be_idle, ptd_error *err);
