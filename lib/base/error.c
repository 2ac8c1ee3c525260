#include "lib/base/error.h"

#include <stdarg.h>

#include "lib/base/text.h"

void ptd_error_format(ptd_error *err, int code, const char *format, ...) {
        /* A buffer of its own lets the arguments quote the message that is being replaced. */
        char raw[sizeof(err->message)];
        int saved = errno;
        va_list arguments;

        if (!err)
                return;

        errno = -code;
        va_start(arguments, format);
        vsnprintf(raw, sizeof(raw), format, arguments);
        va_end(arguments);
        errno = saved;

        err->code = code;
        ptd_escape_into(err->message, sizeof(err->message), raw);
}
