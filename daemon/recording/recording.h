/* A named recording: its spec, and the recorder that carries it out once the target is there. */
#pragma once

#include <sys/queue.h>

#include "daemon/base/log.h"
#include "daemon/base/pending.h"
#include "daemon/base/ratelimit.h"
#include "daemon/capture/capture.h"
#include "daemon/capture/standby.h"
#include "daemon/config/spec.h"
#include "daemon/recording/signature.h"
#include "daemon/systemd/units.h"

typedef struct ptd_recording ptd_recording;

/* What all recordings share. */
typedef struct ptd_recording_context {
        sd_event *event;
        ptd_capture *capture;
        ptd_units units;
        ptd_helper *symbol_helper; /* looks up the functions of triggers */
        /* A first question to systemd about a unit, or a stop that waits for a copy of the rings. */
        ptd_pending pending;

        /* As a ptd_trigger_handler. */
        void (*on_trigger)(ptd_recording *recording, const ptd_trigger_record *trigger, void *userdata);
        /* No snapshot needs a stopped recording any more. */
        void (*on_unused)(ptd_recording *recording, void *userdata);
        void *userdata;
} ptd_recording_context;

typedef struct ptd_trigger_state {
        ptd_trigger_kind kind;             /* one that can be armed */
        const ptd_function_spec *function; /* in the spec; or NULL */
        ptd_trigger_limits limits;
        uint64_t fired, suppressed;
        bool announced; /* the journal knows that it is being suppressed */
} ptd_trigger_state;

struct ptd_recording {
        ptd_recording_context *context;
        TAILQ_ENTRY(ptd_recording) link;
        ptd_spec spec;
        bool standing;
        const void *owner;   /* the client of a transient recording */
        uint64_t start_time; /* in seconds since 1970 */

        ptd_recorder *recorder; /* NULL until it could be started */
        ptd_error obstacle;     /* why it could not be, or could not follow its unit; code 0 if none */
        bool paused;            /* to apply to a recorder that is still to come */

        /* For attach.c. */
        char *unit_cgroup;
        ptd_lookup *lookup;
        bool unit_changed; /* since the lookup began */
        bool first_lookup; /* it counts as pending */
        ptd_unit_watch *unit_watch;
        ptd_cgroup_watch cgroup_watch; /* while its cgroup is awaited */
        ptd_standby *standby;          /* likewise */
        sd_event_source *retry;
        uint64_t retry_usec;
        ptd_ratelimit retries;

        ptd_trigger_state *triggers;
        size_t n_triggers;
        uint64_t n_snapshots;
        size_t n_uncopied; /* snapshots that wait to copy its rings */
        bool stopped;      /* it is in no list, and lives on only for those */
};

/* For a journal entry about a recording. */
#define PTD_LOG_ABOUT(about, kind, ...) \
        PTD_LOG_AS(kind, .recording = (about)->spec.name, .unit = (about)->spec.target.unit, __VA_ARGS__)

typedef enum ptd_start_mode {
        PTD_START_NOW,
        PTD_START_WAIT,     /* for a target that is not there yet */
        PTD_START_STANDING, /* waits out every obstacle */
} ptd_start_mode;

/* A waiting snapshot has no more need of the rings. This may free a stopped recording. */
void ptd_recording_copy_done(ptd_recording *recording);

int ptd_recording_set_paused(ptd_recording *recording, bool paused, ptd_error *err);

/* Whether the recording has, or will have, Intel PT as its source. */
bool ptd_recording_uses_pt(const ptd_recording *recording);

/* Starts the recorder. cgroup is the target's, if it has one. */
int ptd_recording_open(ptd_recording *recording, const char *cgroup, ptd_error *err);
