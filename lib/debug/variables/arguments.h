/* The arguments in the event's stack, as far as they are known. */
#pragma once

#include "lib/debug/variables/scope.h"

/* Fills in values->frames. An outer frame has the values from when it made its call. */
int ptd_add_arguments(ptd_past *past, ptd_why_values *values, ptd_error *err);
