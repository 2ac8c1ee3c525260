/* Tells a program's own code from that of its language's runtime, which is seldom what the reader is after.
 */
#pragma once

#include "lib/symbols/function.h"

/* The C and C++ libraries, the loader and the vdso: no code of the program's is inlined there. */
bool ptd_module_is_runtime(const char *module);
/* By its module, its role or its name. */
bool ptd_function_is_runtime(const ptd_function *function);
/* By its function's name, or by lying in a system header. */
bool ptd_source_is_runtime(const ptd_source_line *source);
