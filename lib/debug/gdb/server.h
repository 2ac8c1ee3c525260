/* Answers gdb's remote protocol for a replay. docs/reference/debugging.md says what gdb can then do. */
#pragma once

#include "lib/debug/gdb/target.h"

/* Serves a target that has been started, until gdb leaves. gdb begins with that thread selected. */
int ptd_gdb_serve(ptd_gdb_target *target, size_t thread, FILE *in, FILE *out, ptd_error *err);
