#include "lib/convert/import/importer.h"

#include <stdarg.h>

#include "lib/base/text.h"

void ptd_import_warn(const ptd_import_options *options, const char *format, ...) {
        char message[1024];
        va_list arguments;

        if (!options || !options->warn)
                return;
        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        options->warn(message, options->userdata);
}

int ptd_import_add_pause(ptd_bundle *bundle, ptd_pause pause, const char *cause) {
        ptd_pause *added = PTD_APPEND(bundle->pauses, bundle->n_pauses);

        if (!added)
                return -ENOMEM;
        *added = pause;
        added->one_cpu = true;
        return ptd_set_string(&added->cause, cause);
}
