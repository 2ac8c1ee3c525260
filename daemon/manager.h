/* The daemon's whole state. Everything here belongs to the event loop's thread, but for the store. */
#pragma once

#include "daemon/config/configuration.h"
#include "daemon/varlink/service.h"
#include "daemon/varlink/sockets.h"

/* The command line, which overrides the configuration. NULL and 0 override nothing. */
typedef struct ptd_arguments {
        const char *config, *socket, *state_dir, *log_level;
        uint64_t budget_bytes;
} ptd_arguments;

typedef struct ptd_manager {
        ptd_arguments arguments;
        bool owes_readiness; /* to the service manager, once nothing is pending */

        /* Each uses those before it. */
        ptd_housekeeping housekeeping;
        ptd_registry registry;
        ptd_service service;

        ptd_socket_file control_file, trigger_file;
        sd_event_source *trigger_source;
} ptd_manager;

/* Reads the configuration and lays the command line over it. */
int ptd_load_settings(const ptd_arguments *arguments, ptd_config *ret, ptd_error *err);

/* Opens the sockets and the store, starts the standing recordings, and announces readiness. */
int ptd_manager_new(sd_event *event, const ptd_arguments *arguments, ptd_manager **ret, ptd_error *err);
/* Finishes the snapshots under way first. */
void ptd_manager_free(ptd_manager *manager);
PTD_DEFINE_CLEANUP(ptd_manager, ptd_manager_free)

/* A failure changes nothing. */
int ptd_manager_reload(ptd_manager *manager, ptd_error *err);
