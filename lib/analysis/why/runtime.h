/* Tells a program's own code from that of its language's runtime, which is seldom what the reader is after.
 */
#pragma once

#include "lib/symbols/function.h"

bool ptd_function_is_runtime(const ptd_function *function);
