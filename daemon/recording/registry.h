/* All recordings, by name, and the snapshots that they take. */
#pragma once

#include "daemon/recording/snapshot.h"

typedef struct ptd_registry {
        ptd_recording_context context;
        ptd_budget budget;
        TAILQ_HEAD(, ptd_recording) recordings;
        size_t n_recordings;
        ptd_snapshots snapshots;
        uint64_t lost_records; /* of recordings that have stopped */
} ptd_registry;

/* The body may stop the recording that it visits. */
#define PTD_FOREACH_RECORDING(recording, registry)                                    \
        for (ptd_recording *next_ = TAILQ_FIRST(&(registry)->recordings), *recording; \
             (recording = next_) && (next_ = TAILQ_NEXT(recording, link), true);)

/* For a zeroed registry, which is to be cleared whether or not this succeeds. */
int ptd_registry_init(ptd_registry *registry, sd_event *event, ptd_housekeeping *housekeeping,
                      ptd_error *err);
/* For after the daemon has dropped its privileges. */
int ptd_registry_start_threads(ptd_registry *registry);
/* No snapshot may be waiting. */
void ptd_registry_clear(ptd_registry *registry);

/* Takes the spec's content. unit is what systemd has just said of the target, if that is a unit; only a
 * standing recording may come without, and asks by itself. ret may be NULL. */
int ptd_recording_start(ptd_registry *registry, ptd_spec *spec, ptd_start_mode mode, const ptd_unit *unit,
                        ptd_recording **ret, ptd_error *err);
/* The name is free at once. The rings go when the snapshots that wait for them have their copies. */
void ptd_recording_stop(ptd_registry *registry, ptd_recording *recording);

ptd_recording *ptd_recording_named(const ptd_registry *registry, const char *name);
/* With a NULL name, the only recording. */
int ptd_recording_find(const ptd_registry *registry, const char *name, ptd_recording **ret, ptd_error *err);

/* Something has changed that may have removed an obstacle. */
void ptd_registry_retry(ptd_registry *registry);
