#include "lib/control/function-spec.h"

#include <inttypes.h>

#include "lib/base/array.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

static int parse_time(const char **argument, uint64_t *ret, ptd_error *err) {
        size_t length = strcspn(*argument, ":");
        char text[32];

        snprintf(text, sizeof(text), "%.*s", (int) length, *argument);
        if (length >= sizeof(text) || (*argument)[length] != ':' || ptd_parse_duration(text, ret) < 0 ||
            *ret == 0)
                return ptd_error_set(
                        err, -EINVAL,
                        "\"slow:%.100s\" needs a time and a function, as in slow:50ms:handle_request",
                        *argument);
        *argument += length + 1;
        return 0;
}

int ptd_function_spec_parse(ptd_trigger_kind kind, const char *argument, ptd_function_spec *ret,
                            ptd_error *err) {
        PTD_AUTO(ptd_function_spec_clear) ptd_function_spec spec = { 0 };
        int r = kind == PTD_TRIGGER_SLOW ? parse_time(&argument, &spec.slow_ns, err) : 0;
        const char *at = strchr(argument, '@');

        if (r < 0)
                return r;
        /* A symbol may have an @ of its own, before a version, but never a slash after that. */
        if (at && !strchr(at, '/'))
                at = NULL;
        spec.name = at ? strndup(argument, at - argument) : strdup(argument);
        if (!spec.name || ptd_set_string(&spec.file, at ? at + 1 : NULL) < 0)
                return ptd_error_oom(err);
        if (spec.name[0] == '\0')
                return ptd_error_set(err, -EINVAL, "The trigger names no function; write NAME or NAME@FILE");
        *ret = PTD_EXCHANGE(spec, (ptd_function_spec){ 0 });
        return 0;
}

void ptd_function_spec_print(const ptd_function_spec *spec, FILE *file) {
        fprintf(file, "%s:", ptd_trigger_kind_name(ptd_function_spec_kind(spec)));
        if (spec->slow_ns % PTD_NS_PER_MSEC != 0)
                fprintf(file, "%" PRIu64 "ns:", spec->slow_ns);
        else if (spec->slow_ns)
                fprintf(file, "%" PRIu64 "ms:", spec->slow_ns / PTD_NS_PER_MSEC);
        fprintf(file, "%s%s%s", spec->name, spec->file ? "@" : "", spec->file ?: "");
}

int ptd_function_spec_copy(ptd_function_spec *to, const ptd_function_spec *from) {
        to->slow_ns = from->slow_ns;
        PTD_FOREACH(given, from->locations, from->n_locations) {
                ptd_function_location *location = PTD_APPEND(to->locations, to->n_locations);

                if (!location || ptd_set_string(&location->path, given->path) < 0 ||
                    ptd_set_string(&location->build_id, given->build_id) < 0)
                        return -ENOMEM;
                location->offset = given->offset;
        }
        return ptd_set_string(&to->name, from->name) < 0 ? -ENOMEM : ptd_set_string(&to->file, from->file);
}

bool ptd_function_spec_equal(const ptd_function_spec *a, const ptd_function_spec *b) {
        return ptd_streq(a->name, b->name) && ptd_streq(a->file ?: "", b->file ?: "") &&
               a->slow_ns == b->slow_ns;
}

void ptd_function_spec_clear(ptd_function_spec *spec) {
        PTD_FOREACH(location, spec->locations, spec->n_locations) {
                free(location->path);
                free(location->build_id);
        }
        free(spec->locations);
        free(spec->name);
        free(spec->file);
        *spec = (ptd_function_spec){ 0 };
}
