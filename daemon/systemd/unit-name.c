#include "daemon/systemd/unit-name.h"

#include <ctype.h>

#include "lib/base/array.h"
#include "lib/base/text.h"

#define UNIT_NAME_MAX 255

typedef struct unit_type {
        const char *suffix;
        const char *interface; /* that has ControlGroup; NULL for units without processes */
} unit_type;

static const unit_type types[] = {
        { ".service", PTD_SYSTEMD ".Service" },
        { ".scope", PTD_SYSTEMD ".Scope" },
        { ".slice", PTD_SYSTEMD ".Slice" },
        { ".socket", PTD_SYSTEMD ".Socket" },
        { ".mount", PTD_SYSTEMD ".Mount" },
        { ".swap", PTD_SYSTEMD ".Swap" },
        { ".automount", NULL },
        { ".device", NULL },
        { ".path", NULL },
        { ".target", NULL },
        { ".timer", NULL },
};

static const unit_type *type_of(const char *name) {
        const char *suffix = strrchr(name, '.');

        PTD_FOREACH(type, types, PTD_ELEMENTS(types))
                if (suffix && ptd_streq(suffix, type->suffix))
                        return type;
        return NULL;
}

static bool is_valid_name(const char *name) {
        for (const char *c = name; *c; c++)
                if (!isalnum((unsigned char) *c) && !strchr(":-_.\\@", *c))
                        return false;
        return name[0] != '\0' && name[0] != '.' && strlen(name) <= UNIT_NAME_MAX;
}

int ptd_unit_complete_name(char **name, ptd_error *err) {
        const unit_type *type = type_of(*name);
        char *whole;

        if (!is_valid_name(*name))
                return ptd_error_set(err, -EINVAL, "'%.300s' cannot name a unit; see systemctl list-units",
                                     *name);
        if (type && !type->interface)
                return ptd_error_set(err, -EINVAL, "%s has no processes; name a service, scope or slice",
                                     *name);
        if (type)
                return 0;

        whole = ptd_format("%s.service", *name);
        if (!whole)
                return ptd_error_oom(err);

        free(*name);
        *name = whole;
        return 0;
}

const char *ptd_unit_interface(const char *name) {
        return type_of(name)->interface;
}

char *ptd_unit_expected_cgroup(const char *slice, const char *id) {
        char *path = NULL;
        size_t size;
        FILE *file = open_memstream(&path, &size);

        if (!file)
                return NULL;

        if (!ptd_streq(slice, "-.slice")) {
                for (const char *dash = strchr(slice, '-'); dash; dash = strchr(dash + 1, '-'))
                        fprintf(file, "/%.*s.slice", (int) (dash - slice), slice);
                fprintf(file, "/%s", slice);
        }
        fprintf(file, "/%s", id);
        fclose(file);
        return path;
}
