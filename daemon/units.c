#include "daemon/units.h"

#include <ctype.h>

#include "daemon/timer.h"
#include "lib/base/array.h"
#include "lib/base/text.h"

#define SYSTEMD "org.freedesktop.systemd1"
#define SYSTEMD_PATH "/org/freedesktop/systemd1"
#define UNIT_NAME_MAX 255
/* Calls block the loop, so they must end well within the watchdog's period. */
#define CALL_TIMEOUT_USEC (5 * PTD_USEC_PER_SEC)

typedef struct unit_type {
        const char *suffix;
        const char *interface; /* that has ControlGroup; NULL for units without processes */
} unit_type;

static const unit_type types[] = {
        { ".service", SYSTEMD ".Service" },
        { ".scope", SYSTEMD ".Scope" },
        { ".slice", SYSTEMD ".Slice" },
        { ".socket", SYSTEMD ".Socket" },
        { ".mount", SYSTEMD ".Mount" },
        { ".swap", SYSTEMD ".Swap" },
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

void ptd_units_clear(ptd_units *units) {
        units->bus = sd_bus_close_unref(units->bus);
}

void ptd_unit_clear(ptd_unit *unit) {
        free(unit->id);
        free(unit->cgroup);
        *unit = (ptd_unit){ 0 };
}

static int on_disconnected(PTD_UNUSED sd_bus_message *message, void *userdata,
                           PTD_UNUSED sd_bus_error *error) {
        ptd_units *units = userdata;

        units->on_disconnect(units->userdata);
        return 0;
}

static int connect_bus(ptd_units *units) {
        PTD_AUTO(sd_bus_close_unrefp) sd_bus *bus = NULL;
        int r;

        if (units->bus && sd_bus_is_open(units->bus) > 0)
                return 0;

        r = sd_bus_open_system(&bus);
        if (r >= 0)
                r = sd_bus_set_method_call_timeout(bus, CALL_TIMEOUT_USEC);
        if (r >= 0)
                r = sd_bus_attach_event(bus, units->event, SD_EVENT_PRIORITY_NORMAL);
        if (r >= 0)
                r = sd_bus_match_signal_async(bus, NULL, "org.freedesktop.DBus.Local", NULL,
                                              "org.freedesktop.DBus.Local", "Disconnected", on_disconnected,
                                              NULL, units);
        /* systemd announces changes only while somebody subscribes. */
        if (r >= 0)
                r = sd_bus_call_method(bus, SYSTEMD, SYSTEMD_PATH, SYSTEMD ".Manager", "Subscribe", NULL,
                                       NULL, "");
        if (r < 0)
                return r;

        /* Dropped, not closed: an old connection still has to announce its end. */
        sd_bus_unref(units->bus);
        units->bus = PTD_STEAL(bus);
        return 0;
}

static int bus_error(ptd_error *err, int code, const char *name) {
        if (code == -ENOMEM)
                return ptd_error_oom(err);
        return ptd_error_set(
                err, -EOPNOTSUPP,
                "Cannot ask systemd about %s over D-Bus (%s); start dbus, or name the cgroup instead", name,
                strerror(-code));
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

/* Asking for a property loads the unit, so this works for one that is not running. */
static int query(sd_bus *bus, const char *name, ptd_unit *unit) {
        PTD_AUTO(ptd_freep) char *path = NULL, *state = NULL, *slice = NULL;
        const char *interface = type_of(name)->interface;
        int r;

        r = sd_bus_path_encode(SYSTEMD_PATH "/unit", name, &path);
        if (r >= 0)
                r = sd_bus_get_property_string(bus, SYSTEMD, path, SYSTEMD ".Unit", "Id", NULL, &unit->id);
        if (r >= 0)
                r = sd_bus_get_property_string(bus, SYSTEMD, path, interface, "ControlGroup", NULL,
                                               &unit->cgroup);
        if (r < 0)
                return r;

        unit->known = unit->running = unit->cgroup[0] != '\0';
        if (unit->running)
                return 0;
        free(PTD_STEAL(unit->cgroup));

        r = sd_bus_get_property_string(bus, SYSTEMD, path, SYSTEMD ".Unit", "LoadState", NULL, &state);
        if (r >= 0)
                r = sd_bus_get_property_string(bus, SYSTEMD, path, interface, "Slice", NULL, &slice);
        if (r < 0)
                return r;

        unit->known = !ptd_streq(state, "not-found");
        unit->cgroup = ptd_unit_expected_cgroup(slice[0] ? slice : "system.slice", unit->id);
        return unit->cgroup ? 0 : -ENOMEM;
}

int ptd_units_find(ptd_units *units, const char *name, ptd_unit *ret, ptd_error *err) {
        PTD_AUTO(ptd_unit_clear) ptd_unit unit = { 0 };
        int r;

        r = connect_bus(units);
        if (r >= 0)
                r = query(units->bus, name, &unit);
        if (r < 0)
                return bus_error(err, r, name);

        *ret = PTD_EXCHANGE(unit, (ptd_unit){ 0 });
        return 0;
}

int ptd_unit_require_running(const ptd_unit *unit, ptd_error *err) {
        if (!unit->known)
                return ptd_error_set(err, -ENOENT, "There is no unit %s; see systemctl list-units",
                                     unit->id);
        if (!unit->running)
                return ptd_error_set(err, -ENOENT, "%s is not running; start it, or add --wait", unit->id);
        return 0;
}

int ptd_units_watch(ptd_units *units, const char *id, sd_bus_message_handler_t handler, void *userdata,
                    sd_bus_slot **ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = NULL;
        int r;

        r = connect_bus(units);
        if (r >= 0)
                r = sd_bus_path_encode(SYSTEMD_PATH "/unit", id, &path);
        if (r >= 0)
                r = sd_bus_match_signal(units->bus, ret, SYSTEMD, path, "org.freedesktop.DBus.Properties",
                                        "PropertiesChanged", handler, userdata);
        return r < 0 ? bus_error(err, r, id) : 0;
}
