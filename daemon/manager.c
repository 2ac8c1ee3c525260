#include "daemon/manager.h"

#include <systemd/sd-daemon.h>

#include "daemon/base/log.h"
#include "daemon/recording/trigger-socket.h"
#include "daemon/varlink/methods.h"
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
            override(&config.state_dir, arguments->state_dir, PTD_DEFAULT_STATE_DIR) < 0 ||
            override(&config.log_level, arguments->log_level, NULL) < 0)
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

static void set_log_level(const ptd_config *config) {
        ptd_log_set_level(config->log_level ? ptd_log_parse_level(config->log_level) : LOG_INFO);
}

/* The default floor is below what copies leave free anyway. Short of memory, none are made. */
static void keep_code(ptd_manager *manager, const ptd_retention *retention) {
        PTD_AUTO(ptd_freep) char *directory = ptd_format("%s/.code", manager->housekeeping.store.path);

        if (directory)
                ptd_capture_keep_code_in(
                        manager->registry.context.capture, directory,
                        retention->keep_free_bytes == PTD_UNSET ? 0 : retention->keep_free_bytes);
}

/* Recordings that did not change keep running, with their history. */
static void apply(ptd_manager *manager, ptd_config *config) {
        ptd_housekeeping *housekeeping = &manager->housekeeping;
        ptd_registry *registry = &manager->registry;

        set_log_level(config);
        registry->budget.limit_bytes = config->budget_bytes;
        keep_code(manager, &config->retention);
        housekeeping->retention = config->retention;
        if (housekeeping->retention.keep_free_bytes == PTD_UNSET)
                housekeeping->retention.keep_free_bytes = PTD_DEFAULT_KEEP_FREE;

        PTD_FOREACH_RECORDING(recording, registry)
                if (recording->standing && !is_configured(config, &recording->spec))
                        ptd_recording_stop(registry, recording);

        PTD_FOREACH(standing, config->recordings, config->n_recordings) {
                ptd_error err;

                if (!ptd_recording_named(registry, standing->spec.name) &&
                    ptd_recording_start(registry, &standing->spec, PTD_START_STANDING, NULL, NULL, &err) < 0)
                        ptd_log_with(LOG_ERR, PTD_LOG_AS(CONFIG_REFUSED, .error = err.code), "%s: %s",
                                     standing->origin, err.message);
        }

        ptd_registry_retry(registry);
        ptd_housekeeping_prune_soon(housekeeping);
}

static void on_idle(void *userdata) {
        ptd_manager *manager = userdata;

        if (PTD_EXCHANGE(manager->owes_readiness, false))
                sd_notify(false, "READY=1");
        ptd_service_send_deferred(&manager->service);
}

static void notify_when_idle(ptd_manager *manager) {
        manager->owes_readiness = true;
        if (manager->registry.context.pending.count == 0)
                on_idle(manager);
}

static int reload(ptd_manager *manager, ptd_error *err) {
        PTD_AUTO(ptd_config_clear) ptd_config config = PTD_CONFIG_INIT;
        int r;

        r = ptd_load_settings(&manager->arguments, &config, err);
        if (r < 0)
                return r;

        PTD_FOREACH(standing, config.recordings, config.n_recordings) {
                const ptd_recording *namesake = ptd_recording_named(&manager->registry, standing->spec.name);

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
        notify_when_idle(manager);

        if (r < 0)
                ptd_log_with(LOG_ERR, PTD_LOG_AS(CONFIG_REFUSED, .error = r),
                             "Keeping the old configuration: %s", err->message);
        else
                ptd_log_with(LOG_INFO, PTD_LOG_AS(RELOADED), "Reloaded the configuration");
        return r;
}

static int on_reload(void *userdata, ptd_error *err) {
        return ptd_manager_reload(userdata, err);
}

static int open_trigger_socket(ptd_manager *manager, ptd_error *err) {
        int fd, r;

        fd = ptd_open_trigger_socket(&manager->control_file, &manager->trigger_file, err);
        if (fd < 0)
                return fd;

        r = ptd_trigger_socket_serve(&manager->registry, fd, &manager->trigger_source);
        return r < 0 ? ptd_error_set(err, r, "Cannot serve %s: %m", manager->trigger_file.path) : 0;
}

static int open_sockets(ptd_manager *manager, const char *path, ptd_error *err) {
        int fd, r;

        fd = ptd_open_control_socket(path, &manager->control_file, err);
        if (fd < 0)
                return fd;

        r = ptd_service_start(&manager->service, fd);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot serve %s: %m", manager->control_file.path);

        if (open_trigger_socket(manager, err) < 0)
                ptd_log(LOG_WARNING, "ptd_trigger() will do nothing: %s", err->message);
        return 0;
}

static int set_up(ptd_manager *manager, sd_event *event, const ptd_config *config, ptd_error *err) {
        int r;

        ptd_access_init(&manager->service.server.access);

        r = ptd_registry_init(&manager->registry, event, &manager->housekeeping, err);
        manager->registry.context.pending = (ptd_pending){ .on_idle = on_idle, .userdata = manager };
        if (r >= 0)
                r = ptd_drop_privileges(err);
        if (r >= 0)
                r = ptd_housekeeping_init(&manager->housekeeping, event, config->state_dir, err);
        if (r < 0)
                return r;

        r = ptd_log_start() ?: ptd_registry_start_threads(&manager->registry);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot start a thread: %m");
        return open_sockets(manager, config->socket, err);
}

/* The daemon stays up on a host that cannot record, so that ptctl doctor can say why. */
static void log_readiness(ptd_manager *manager) {
        ptd_check checks[PTD_N_CHECKS];
        ptd_host host;

        ptd_capture_probe(manager->registry.context.capture, checks);
        PTD_FOREACH(check, checks, PTD_N_CHECKS)
                if (!check->ok && check->required)
                        ptd_log_with(LOG_WARNING, PTD_LOG_AS(HOST_UNFIT), "%s", check->text.message);

        ptd_capture_host(manager->registry.context.capture, &host);
        ptd_log_with(LOG_INFO, PTD_LOG_AS(READY), "Listening on %s, with a budget of %s; %s",
                     manager->control_file.path, ptd_format_size(manager->registry.budget.limit_bytes).text,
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
                .registry.budget.limit_bytes = config.budget_bytes,
                .service = { .registry = &manager->registry,
                             .housekeeping = &manager->housekeeping,
                             .reload = on_reload,
                             .userdata = manager },
        };
        set_log_level(&config);

        r = set_up(manager, event, &config, err);
        if (r < 0)
                return r;

        log_readiness(manager);
        apply(manager, &config);
        if (ptd_resume_init(&manager->service.resume, manager->control_file.path, &manager->registry) < 0)
                return ptd_error_oom(err);
        notify_when_idle(manager);

        *ret = PTD_STEAL(manager);
        return 0;
}

void ptd_manager_free(ptd_manager *manager) {
        manager->owes_readiness = false;
        ptd_socket_file_clear(&manager->control_file);
        ptd_socket_file_clear(&manager->trigger_file);
        sd_event_source_disable_unref(manager->trigger_source);

        if (manager->housekeeping.worker)
                ptd_worker_drain(manager->housekeeping.worker);
        ptd_service_stop(&manager->service);
        ptd_registry_clear(&manager->registry);
        ptd_housekeeping_clear(&manager->housekeeping);
        free(manager);
}
