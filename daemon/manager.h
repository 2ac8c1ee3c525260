/* The daemon's whole state. Everything here belongs to the event loop's thread, but for the store. */
#pragma once

#include "daemon/base/worker.h"
#include "daemon/capture/capture.h"
#include "daemon/config/configuration.h"
#include "daemon/systemd/units.h"
#include "daemon/varlink/server.h"
#include "daemon/varlink/sockets.h"

/* The command line, which overrides the configuration. NULL and 0 override nothing. */
typedef struct ptd_arguments {
        const char *config, *socket, *state_dir;
        uint64_t budget_bytes;
} ptd_arguments;

typedef struct ptd_chore ptd_chore;
typedef struct ptd_inquiry ptd_inquiry;
typedef struct ptd_recording ptd_recording;
typedef struct ptd_snapshot ptd_snapshot;

/* A bundle that goes when its connection does. */
typedef struct ptd_temporary {
        ptd_connection *owner;
        char name[NAME_MAX + 1];
} ptd_temporary;

typedef struct ptd_counters {
        uint64_t snapshots, failed_snapshots, pruned_snapshots;
        uint64_t suppressed_triggers;
        uint64_t lost_records; /* of recordings that have stopped */
        uint64_t last_freeze_ns;
} ptd_counters;

typedef struct ptd_manager {
        ptd_arguments arguments;
        sd_event *event;
        bool stopping;
        size_t n_changes; /* see settle.h */
        bool owes_readiness;

        ptd_budget budget;
        ptd_capture *capture;
        ptd_units units;
        LIST_HEAD(, ptd_inquiry) inquiries; /* requests that wait for systemd */
        TAILQ_HEAD(, ptd_recording) recordings;
        size_t n_recordings;

        ptd_server server;
        ptd_socket_file control_file, trigger_file;
        sd_event_source *trigger_source;

        ptd_store store;
        ptd_retention retention;
        ptd_worker *worker;
        LIST_HEAD(, ptd_chore) chores;
        sd_event_source *expiry;
        ptd_temporary *temporaries;
        size_t n_temporaries;

        /* There is one frozen copy at a time: that of the snapshot being written. */
        ptd_snapshot *writing;
        TAILQ_HEAD(, ptd_snapshot) waiting;

        size_t n_borrowers; /* of the PT unit */
        bool yielded;
        sd_event_source *take_back;

        ptd_counters counters;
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
