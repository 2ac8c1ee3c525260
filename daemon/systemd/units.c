#include "daemon/systemd/units.h"

#include "daemon/base/timer.h"
#include "daemon/systemd/unit-name.h"
#include "lib/base/text.h"

#define SYSTEMD_PATH "/org/freedesktop/systemd1"
#define BUS "org.freedesktop.DBus"
#define BUS_PATH "/org/freedesktop/DBus"
#define PROPERTIES BUS ".Properties"
#define LOOKUP_TIMEOUT_USEC (5 * PTD_USEC_PER_SEC)

/* In the order in which they are asked for. The first two suffice for a unit that is running. */
typedef enum property {
        PROPERTY_ID,
        PROPERTY_CGROUP,
        PROPERTY_LOAD_STATE,
        PROPERTY_SLICE,
        N_PROPERTIES,
} property;

static const struct {
        const char *name;
        const char *interface; /* NULL for that of the unit's type */
} properties[N_PROPERTIES] = {
        [PROPERTY_ID] = { "Id", PTD_SYSTEMD ".Unit" },
        [PROPERTY_CGROUP] = { "ControlGroup", NULL },
        [PROPERTY_LOAD_STATE] = { "LoadState", PTD_SYSTEMD ".Unit" },
        [PROPERTY_SLICE] = { "Slice", NULL },
};

struct ptd_lookup {
        ptd_lookup_handler handler;
        void *userdata;
        char *name, *path;

        /* sd-bus's own timeouts do not run while it waits for the bus to let it in. */
        sd_event_source *deadline;
        sd_bus_slot *call;
        char *values[N_PROPERTIES];
        property next;
};

void ptd_units_clear(ptd_units *units) {
        units->bus = sd_bus_close_unref(units->bus);
}

/* Signals are taken with filters. sd-bus's matches would be shorter, but after a failed allocation in adding
 * one, libsystemd 252 aborts at the next message. */
static int filter_disconnection(sd_bus_message *message, void *userdata, PTD_UNUSED sd_bus_error *error) {
        ptd_units *units = userdata;

        if (sd_bus_message_is_signal(message, BUS ".Local", "Disconnected") > 0)
                units->on_disconnect(units->userdata);
        return 0;
}

static int connect_bus(ptd_units *units) {
        PTD_AUTO(sd_bus_close_unrefp) sd_bus *bus = NULL;
        int r;

        if (units->bus && sd_bus_is_open(units->bus) > 0)
                return 0;

        r = sd_bus_open_system(&bus);
        /* Otherwise the loop's end would flush the connection, and wait for a bus that hangs. */
        if (r >= 0)
                r = sd_bus_set_close_on_exit(bus, false);
        if (r >= 0)
                r = sd_bus_attach_event(bus, units->event, SD_EVENT_PRIORITY_NORMAL);
        if (r >= 0)
                r = sd_bus_add_filter(bus, NULL, filter_disconnection, units);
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

void ptd_lookup_cancel(ptd_lookup *lookup) {
        if (!lookup)
                return;

        sd_event_source_disable_unref(lookup->deadline);
        sd_bus_slot_unref(lookup->call);
        for (property i = 0; i < N_PROPERTIES; i++)
                free(lookup->values[i]);
        free(lookup->name);
        free(lookup->path);
        free(lookup);
}
PTD_DEFINE_CLEANUP(ptd_lookup, ptd_lookup_cancel)

static void fail(ptd_lookup *lookup, int code) {
        ptd_error failure;

        bus_error(&failure, code, lookup->name);
        lookup->handler(NULL, &failure, lookup->userdata);
        ptd_lookup_cancel(lookup);
}

static void succeed(ptd_lookup *lookup) {
        char *const *values = lookup->values;
        PTD_AUTO(ptd_freep) char *expected = NULL;
        ptd_unit unit = { .id = values[PROPERTY_ID], .cgroup = values[PROPERTY_CGROUP] };

        unit.known = unit.running = unit.cgroup[0] != '\0';
        if (!unit.running) {
                const char *slice = values[PROPERTY_SLICE];

                unit.known = !ptd_streq(values[PROPERTY_LOAD_STATE], "not-found");
                expected = ptd_unit_expected_cgroup(slice[0] ? slice : "system.slice", unit.id);
                unit.cgroup = expected;
        }
        if (!unit.cgroup) {
                fail(lookup, -ENOMEM);
                return;
        }

        lookup->handler(&unit, NULL, lookup->userdata);
        ptd_lookup_cancel(lookup);
}

static int on_deadline(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        fail(userdata, -ETIMEDOUT);
        return 0;
}

static int on_answer(sd_bus_message *answer, void *userdata, sd_bus_error *error);

/* Asking for a property loads the unit, so this works for one that is not running. */
static int ask_next(ptd_lookup *lookup, sd_bus *bus) {
        const char *interface = properties[lookup->next].interface ?: ptd_unit_interface(lookup->name);

        lookup->call = sd_bus_slot_unref(lookup->call);
        return sd_bus_call_method_async(bus, &lookup->call, PTD_SYSTEMD, lookup->path, PROPERTIES, "Get",
                                        on_answer, lookup, "ss", interface, properties[lookup->next].name);
}

/* Returns 1 if nothing is left to ask. */
static int take_answer(ptd_lookup *lookup, sd_bus_message *answer) {
        property answered = lookup->next++;
        const char *value = "";
        int r;

        if (sd_bus_message_is_method_error(answer, NULL))
                return -sd_bus_message_get_errno(answer);

        r = sd_bus_message_read(answer, "v", "s", &value);
        if (r < 0)
                return r;

        lookup->values[answered] = strdup(value);
        if (!lookup->values[answered])
                return -ENOMEM;
        return lookup->next == N_PROPERTIES || (answered == PROPERTY_CGROUP && value[0] != '\0');
}

static int on_answer(sd_bus_message *answer, void *userdata, PTD_UNUSED sd_bus_error *error) {
        ptd_lookup *lookup = userdata;
        int r = take_answer(lookup, answer);

        if (r > 0) {
                succeed(lookup);
                return 0;
        }

        if (r == 0)
                r = ask_next(lookup, sd_bus_message_get_bus(answer));
        if (r < 0)
                fail(lookup, r);
        return 0;
}

int ptd_lookup_start(ptd_units *units, const char *name, ptd_lookup_handler handler, void *userdata,
                     ptd_lookup **ret, ptd_error *err) {
        PTD_AUTO(ptd_lookup_cancelp) ptd_lookup *lookup = malloc(sizeof(*lookup));
        int r;

        if (!lookup)
                return ptd_error_oom(err);

        *lookup = (ptd_lookup){ .handler = handler, .userdata = userdata, .name = strdup(name) };
        r = lookup->name ? sd_bus_path_encode(SYSTEMD_PATH "/unit", name, &lookup->path) : -ENOMEM;
        if (r >= 0)
                r = ptd_timer_new(units->event, CLOCK_MONOTONIC, on_deadline, lookup, &lookup->deadline);
        if (r >= 0)
                r = connect_bus(units);
        if (r >= 0)
                r = ask_next(lookup, units->bus);
        if (r < 0)
                return bus_error(err, r, name);

        ptd_timer_start(lookup->deadline, LOOKUP_TIMEOUT_USEC);
        *ret = PTD_STEAL(lookup);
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

struct ptd_unit_watch {
        void (*on_change)(void *userdata);
        void *userdata;
        char *path, *rule;
        sd_bus_slot *filter;
};

static int change_rule(const ptd_unit_watch *watch, const char *method) {
        return sd_bus_call_method_async(sd_bus_slot_get_bus(watch->filter), NULL, BUS, BUS_PATH, BUS, method,
                                        NULL, NULL, "s", watch->rule);
}

void ptd_unit_watch_free(ptd_unit_watch *watch) {
        if (!watch)
                return;

        if (watch->filter)
                change_rule(watch, "RemoveMatch");
        sd_bus_slot_unref(watch->filter);
        free(watch->path);
        free(watch->rule);
        free(watch);
}
PTD_DEFINE_CLEANUP(ptd_unit_watch, ptd_unit_watch_free)

bool ptd_unit_watch_is_dead(const ptd_unit_watch *watch) {
        return sd_bus_is_open(sd_bus_slot_get_bus(watch->filter)) <= 0;
}

static int filter_changes(sd_bus_message *message, void *userdata, PTD_UNUSED sd_bus_error *error) {
        const ptd_unit_watch *watch = userdata;

        if (sd_bus_message_is_signal(message, PROPERTIES, "PropertiesChanged") > 0 &&
            ptd_streq(sd_bus_message_get_path(message), watch->path))
                watch->on_change(watch->userdata);
        return 0;
}

static int subscribe(ptd_unit_watch *watch, sd_bus *bus) {
        int r;

        watch->rule = ptd_format(
                "type='signal',sender='" PTD_SYSTEMD "',path='%s',interface='" PROPERTIES "'", watch->path);
        if (!watch->rule)
                return -ENOMEM;

        /* systemd announces changes only while somebody subscribes. Doing so twice does no harm. */
        r = sd_bus_call_method_async(bus, NULL, PTD_SYSTEMD, SYSTEMD_PATH, PTD_SYSTEMD ".Manager",
                                     "Subscribe", NULL, NULL, "");
        if (r >= 0)
                r = sd_bus_add_filter(bus, &watch->filter, filter_changes, watch);
        if (r >= 0)
                r = change_rule(watch, "AddMatch");
        /* Removing a rule that was never added would take that of another watch on the same unit. */
        if (r < 0)
                watch->filter = sd_bus_slot_unref(watch->filter);
        return r;
}

int ptd_unit_watch_new(ptd_units *units, const char *id, void (*on_change)(void *userdata), void *userdata,
                       ptd_unit_watch **ret, ptd_error *err) {
        PTD_AUTO(ptd_unit_watch_freep) ptd_unit_watch *watch = malloc(sizeof(*watch));
        int r;

        if (!watch)
                return ptd_error_oom(err);

        *watch = (ptd_unit_watch){ .on_change = on_change, .userdata = userdata };
        r = sd_bus_path_encode(SYSTEMD_PATH "/unit", id, &watch->path);
        if (r >= 0)
                r = connect_bus(units);
        if (r >= 0)
                r = subscribe(watch, units->bus);
        if (r < 0)
                return bus_error(err, r, id);

        *ret = PTD_STEAL(watch);
        return 0;
}
