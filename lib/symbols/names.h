/* What can be told from a symbol's name. Each function takes a symbol with or without "@VERSION". */
#pragma once

#include <stddef.h>

#include "lib/symbols/function.h"

/* A symbol may refer to its own parts, so a short one can stand for more text than memory holds. */
#define PTD_MAX_NAME_BYTES 32768

/* Whether it begins like a symbol of C++ or Rust. */
bool ptd_symbol_is_mangled(const char *symbol);

/* Any other symbol is copied, and so is one whose name would exceed 32 KiB. The caller frees the result;
 * NULL if memory is short. */
char *ptd_demangle(const char *symbol, bool with_parameters);

/* See ptd_function_matches(). */
bool ptd_symbol_matches(const char *symbol, const char *name);

/* If it names a part that was split off a function, the length of that function's symbol; otherwise 0. */
size_t ptd_symbol_parent_length(const char *symbol);

ptd_function_role ptd_symbol_role(const char *symbol);
