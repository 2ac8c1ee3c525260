/* Filling in a ptd_error. */
#pragma once

#include <ptd/error.h>

#include "lib/base/macro.h"

/* err may be NULL. %m expands to the code's text. Control characters and invalid UTF-8 are escaped, so
 * any name may be passed. */
void ptd_error_format(ptd_error *err, int code, const char *format, ...) PTD_PRINTF(3, 4);

/* Stores the message and yields the code, which is a negative errno. */
#define ptd_error_set(err, code, ...)                        \
        ({                                                   \
                int code_ = (code);                          \
                ptd_error_format((err), code_, __VA_ARGS__); \
                code_ < 0 ? code_ : -EIO;                    \
        })

#define ptd_error_oom(err) ptd_error_set((err), -ENOMEM, "Out of memory")
