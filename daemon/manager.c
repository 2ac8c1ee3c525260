#include "daemon/manager.h"

#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/recording/attach.h"
#include "daemon/recording/snapshot.h"
#include "daemon/recording/trigger.h"
#include "daemon/recording/yield.h"
#include "daemon/store/housekeeping.h"
#include "daemon/varlink/methods.h"
#include "daemon/varlink/settle.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/control/paths.h"

static int override(char **setting, const char *argument, const char *fallback) {
        if (!argument && *setting)
                return 0;
        return ptd_set_string(setting, argument ? argument : fallback);
}

int ptd_load_settings(const ptd_arguments *arguments, ptd_config *ret, ptd_error *err) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        int r;

        r = ptd_config_load(arguments->config ? arguments->config : PTD_DEFAULT_CONFIG, arguments->config,
                            &config, err);
        if (r < 0)
                return r;

        if (arguments->budget_bytes > 0)
                config.budget_bytes = arguments->budget_bytes;
        if (override(&config.socket, arguments->socket, PTD_DEFAULT_SOCKET) < 0 ||
            override(&config.state_dir, arguments->state_dir, PTD_DEFAULT_STATE_DIR) < 0)
                return ptd_error_oom(err);

        *ret = PTD_EXCHANGE(config, PTD_CONFIG_INIT);
        return 0;
}

static bool is_configured(const ptd_config *config, const ptd_spec *spec) {
        PTD_FOREACH(standing, config->recordings, config->n_recordings)
                if (ptd_streq(standing->spec.name, spec->name))
                        return ptd_spec_equal(&standing->spec, spec);
        return false;
}

/* Recordings that did not change keep running, with their history. */
static void apply(ptd_manager *manager, ptd_config *config) {
        manager->budget.limit_bytes = config->budget_bytes;
        manager->retention = config->retention;
        if (manager->retention.keep_free_bytes == PTD_UNSET)
                manager->retention.keep_free_bytes = ptd_store_default_floor(&manager->store);

        PTD_FOREACH_RECORDING(recording, manager)
                if (recording->standing && !is_configured(config, &recording->spec))
                        ptd_recording_stop(recording);

        PTD_FOREACH(standing, config->recordings, config->n_recordings) {
                ptd_error err;

                if (!ptd_recording_named(manager, standing->spec.name) &&
                    ptd_recording_start(manager, &standing->spec, PTD_START_STANDING, NULL, NULL, &err) < 0)
                        ptd_log(LOG_ERR, "%s: %s", standing->origin, err.message);
        }

        ptd_retry_recordings(manager);
        ptd_prune_soon(manager);
}

static int reload(ptd_manager *manager, ptd_error *err) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        int r;

        r = ptd_load_settings(&manager->arguments, &config, err);
        if (r < 0)
                return r;

        PTD_FOREACH(standing, config.recordings, config.n_recordings) {
                const ptd_recording *namesake = ptd_recording_named(manager, standing->spec.name);

                if (namesake && !namesake->standing)
                        return ptd_error_set(err, -EEXIST,
                                             "%s: A recording named %s was started by hand; stop it first",
                                             standing->origin, standing->spec.name);
        }

        apply(manager, &config);
        return 0;
}

int ptd_manager_reload(ptd_manager *manager, ptd_error *err) {
        int r;

        sd_notify(false, "RELOADING=1");
        r = reload(manager, err);
        ptd_notify_when_settled(manager);

        if (r < 0)
                ptd_log(LOG_ERR, "Keeping the old configuration: %s", err->message);
        else
                ptd_log(LOG_INFO, "Reloaded the configuration");
        return r;
}

static void on_close(ptd_connection *connection, void *userdata) {
        ptd_manager *manager = userdata;

        ptd_inquiries_forget_client(manager, connection);
        ptd_snapshots_forget_client(manager, connection);
        ptd_housekeeping_forget_client(manager, connection);
        if (connection->yielding)
                ptd_yield_end(manager);

        PTD_FOREACH_RECORDING(recording, manager)
                if (recording->owner == connection)
                        ptd_recording_stop(recording);
}

static void on_bus_lost(void *userdata) {
        ptd_rewatch_units(userdata);
}

static int open_trigger_socket(ptd_manager *manager, ptd_error *err) {
        int fd, r;

        fd = ptd_open_trigger_socket(&manager->control_file, &manager->trigger_file, err);
        if (fd < 0)
                return fd;

        r = ptd_triggers_listen(manager, fd);
        return r < 0 ? ptd_error_set(err, r, "Cannot serve %s: %m", manager->trigger_file.path) : 0;
}

static int open_sockets(ptd_manager *manager, const char *path, ptd_error *err) {
        int fd, r;

        fd = ptd_open_control_socket(path, &manager->control_file, err);
        if (fd < 0)
                return fd;

        r = ptd_server_start(&manager->server, manager->event, fd);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot serve %s: %m", manager->control_file.path);

        if (open_trigger_socket(manager, err) < 0)
                ptd_log(LOG_WARNING, "ptd_trigger() will do nothing: %s", err->message);
        return 0;
}

static int set_up(ptd_manager *manager, const ptd_config *config, ptd_error *err) {
        int r;

        ptd_access_init(&manager->server.access);

        r = ptd_capture_new(manager->event, &manager->budget, &manager->capture, err);
        if (r >= 0)
                r = ptd_drop_privileges(err);
        if (r >= 0)
                r = ptd_store_open(&manager->store, config->state_dir, err);
        if (r < 0)
                return r;

        r = ptd_worker_new(manager->event, &manager->worker);
        if (r >= 0)
                r = ptd_housekeeping_init(manager);
        if (r >= 0)
                r = ptd_yield_init(manager);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot set up the event loop: %m");

        return open_sockets(manager, config->socket, err);
}

/* The daemon stays up on a host that cannot record, so that ptctl doctor can say why. */
static void log_readiness(ptd_manager *manager) {
        ptd_check checks[PTD_N_CHECKS];
        ptd_host host;

        ptd_capture_probe(manager->capture, checks);
        PTD_FOREACH(check, checks, PTD_N_CHECKS)
                if (!check->ok && check->required)
                        ptd_log(LOG_WARNING, "%s", check->text.message);

        ptd_capture_host(manager->capture, &host);
        ptd_log(LOG_INFO, "Listening on %s, with a budget of %s; %s", manager->control_file.path,
                ptd_format_size(manager->budget.limit_bytes).text,
                host.has_pt ? "Intel PT is available"
                            : "this host has no Intel PT, so recordings will sample");
}

int ptd_manager_new(sd_event *event, const ptd_arguments *arguments, ptd_manager **ret, ptd_error *err) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        PTD_AUTO(ptd_manager_freep) ptd_manager *manager = NULL;
        int r;

        r = ptd_load_settings(arguments, &config, err);
        if (r < 0)
                return r;

        manager = malloc(sizeof(*manager));
        if (!manager)
                return ptd_error_oom(err);

        *manager = (ptd_manager){
                .arguments = *arguments,
                .event = event,
                .budget.limit_bytes = config.budget_bytes,
                .units = { .event = event, .on_disconnect = on_bus_lost, .userdata = manager },
                .server = { .stall_usec = PTD_STALL_USEC,
                            .on_request = ptd_dispatch,
                            .on_close = on_close,
                            .userdata = manager },
                .store.fd = -1,
        };
        TAILQ_INIT(&manager->recordings);
        TAILQ_INIT(&manager->waiting);

        r = set_up(manager, &config, err);
        if (r < 0)
                return r;

        log_readiness(manager);
        apply(manager, &config);
        ptd_notify_when_settled(manager);

        *ret = PTD_STEAL(manager);
        return 0;
}

void ptd_manager_free(ptd_manager *manager) {
        manager->stopping = true;
        ptd_socket_file_clear(&manager->control_file);
        ptd_socket_file_clear(&manager->trigger_file);

        if (manager->worker)
                ptd_worker_drain(manager->worker);
        ptd_server_stop(&manager->server);
        ptd_inquiries_cancel(manager);
        PTD_FOREACH_RECORDING(recording, manager)
                ptd_recording_stop(recording);
        ptd_worker_free(manager->worker);

        sd_event_source_disable_unref(manager->trigger_source);
        sd_event_source_disable_unref(manager->expiry);
        sd_event_source_disable_unref(manager->take_back);
        ptd_units_clear(&manager->units);
        ptd_capture_freep(&manager->capture);
        ptd_store_close(&manager->store);
        free(manager->temporaries);
        free(manager);
}
