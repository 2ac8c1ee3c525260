/* Finding the function of "--on function:NAME". The daemon reads no symbols, so ptctl does. */
#pragma once

#include "lib/base/json.h"

/* Whether a function is written NAME@FILE, and so can be found with no process running. */
bool ctl_function_names_file(const char *function);

/* Writes the members "function" and "locations" of a Trigger. It looks in the file that the function
 * names, or else in all that the processes have mapped. pids is an array. */
int ctl_function_write(ptd_json *json, const char *function, yajl_val pids, ptd_error *err);
