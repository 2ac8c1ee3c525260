/* A named recording: its spec, and the recorder that carries it out once the target is there. */
#pragma once

#include "daemon/manager.h"

typedef struct ptd_trigger_state {
        ptd_trigger_kind kind; /* one that can be armed */
        const char *function;  /* in the spec; or NULL */
        ptd_ratelimit limit;
        uint64_t fired, suppressed;
        bool announced; /* the journal knows that it is being suppressed */
} ptd_trigger_state;

struct ptd_recording {
        ptd_manager *manager;
        TAILQ_ENTRY(ptd_recording) link;
        ptd_spec spec;
        bool standing;
        ptd_connection *owner; /* of a transient recording */
        uint64_t start_time;   /* in seconds since 1970 */

        ptd_recorder *recorder; /* NULL until it could be started */
        ptd_error obstacle;     /* why it could not be, or could not follow its unit; code 0 if none */
        bool paused;            /* to apply to a recorder that is still to come */

        /* For following the target. */
        char *unit_cgroup;
        ptd_lookup *lookup;
        bool unit_changed; /* since the lookup began */
        bool settling;     /* the lookup is the first, and counts as a change */
        ptd_unit_watch *unit_watch;
        sd_event_source *creation_watch, *removal_watch, *retry;
        uint64_t retry_usec;
        ptd_ratelimit retries;

        ptd_trigger_state *triggers;
        size_t n_triggers;
        uint64_t n_snapshots;
        size_t n_uncopied; /* snapshots that wait to copy its rings */
        bool stopped;      /* it is in no list, and lives on only for those */
};

/* The body may stop the recording that it visits. */
#define PTD_FOREACH_RECORDING(recording, manager)                                    \
        for (ptd_recording *next_ = TAILQ_FIRST(&(manager)->recordings), *recording; \
             (recording = next_) && (next_ = TAILQ_NEXT(recording, link), true);)

typedef enum ptd_start_mode {
        PTD_START_NOW,
        PTD_START_WAIT,     /* for a target that is not there yet */
        PTD_START_STANDING, /* waits out every obstacle */
} ptd_start_mode;

/* Takes the spec's content. unit is what systemd has just said of the target, if that is a unit; only a
 * standing recording may come without, and asks by itself. ret may be NULL. */
int ptd_recording_start(ptd_manager *manager, ptd_spec *spec, ptd_start_mode mode, const ptd_unit *unit,
                        ptd_recording **ret, ptd_error *err);
/* The name is free at once. The rings go when the snapshots that wait for them have their copies. */
void ptd_recording_stop(ptd_recording *recording);
/* A waiting snapshot has no more need of the rings. This may free a stopped recording. */
void ptd_recording_copy_done(ptd_recording *recording);

int ptd_recording_set_paused(ptd_recording *recording, bool paused, ptd_error *err);

ptd_recording *ptd_recording_named(const ptd_manager *manager, const char *name);
/* With a NULL name, the only recording. */
int ptd_recording_find(const ptd_manager *manager, const char *name, ptd_recording **ret, ptd_error *err);

/* Whether the recording has, or will have, Intel PT as its source. */
bool ptd_recording_uses_pt(const ptd_recording *recording);

/* For follow.c: starts the recorder. cgroup is the target's, if it has one. */
int ptd_recording_open(ptd_recording *recording, const char *cgroup, ptd_error *err);
