/* Tells a program's own code from that of its language's runtime, which is seldom what the reader is after.
 */
#pragma once

#include "lib/symbols/function.h"

/* In the C or C++ library, the loader, the vdso, or a library that allocates memory or reports fatal errors.
 * No code of the program's is inlined there. */
bool ptd_function_is_system(const ptd_function *function);
/* By its module, its role or its name. */
bool ptd_function_is_runtime(const ptd_function *function);
/* By its function's name, or by lying in a system header. */
bool ptd_source_is_runtime(const ptd_source_line *source);
