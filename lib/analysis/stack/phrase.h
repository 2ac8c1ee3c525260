/* A few words of a summary. */
#pragma once

#include "lib/base/macro.h"

/* Raw bytes, cut to fit. Returned by value, so that it can be an argument of printf(). */
typedef struct ptd_phrase {
        char text[512];
} ptd_phrase;

ptd_phrase ptd_phrase_format(const char *format, ...) PTD_PRINTF(1, 2);
void ptd_phrase_append(ptd_phrase *phrase, const char *format, ...) PTD_PRINTF(2, 3);

/* "SIGSEGV" */
ptd_phrase ptd_signal_phrase(uint64_t signal);

/* The part of a demangled name past the return type, which C++ spells out for a template. */
const char *ptd_name_without_return_type(const char *name);

/* The same, and then as much less as it takes to fit a column: without the parameters, the template
 * arguments of the scopes, and the function's own. The function's name itself is never dropped. */
ptd_phrase ptd_short_name(const char *name);
#define PTD_SHORT_NAME_WIDTH 56
