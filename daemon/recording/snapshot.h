/* Snapshots: the rings are copied on the loop and go on at once. The copies wait in memory for the worker.
 */
#pragma once

#include "daemon/recording/announce.h"
#include "daemon/recording/recording.h"

typedef struct ptd_snapshot ptd_snapshot;

typedef struct ptd_snapshot_request {
        ptd_trigger_record trigger;
        ptd_save_mode mode;
        char name[NAME_MAX + 1]; /* empty to have one made up */
        bool compact;
        void *requester; /* NULL for a trigger, and once it has been forgotten */
} ptd_snapshot_request;

typedef struct ptd_snapshot_result {
        ptd_error error; /* code 0 on success */
        ptd_save_result saved;
        uint64_t freeze_ns;
} ptd_snapshot_result;

typedef struct ptd_snapshots {
        ptd_housekeeping *housekeeping;
        const ptd_budget *budget;
        ptd_announcer announcer;
        /* A snapshot is on disk, or has failed. */
        void (*on_done)(const ptd_snapshot_request *request, const ptd_snapshot_result *result,
                        void *userdata);
        void *userdata;

        TAILQ_HEAD(, ptd_snapshot) copied;   /* in the worker's order */
        TAILQ_HEAD(, ptd_snapshot) uncopied; /* requests that wait for memory, while the rings go on */

        uint64_t n_written, n_failed, n_suppressed;
        uint64_t last_freeze_ns;
} ptd_snapshots;

/* Copies the request. Unless this fails, on_done is called for it, perhaps at once. */
int ptd_snapshot_requested(ptd_snapshots *snapshots, ptd_recording *recording,
                           const ptd_snapshot_request *request, ptd_error *err);

/* Whether there is memory for a trigger's copy. One whose signature is not waiting yet displaces a repeat.
 */
bool ptd_snapshots_make_room(ptd_snapshots *snapshots, const ptd_recording *recording, uint64_t signature);
/* The caller holds the recorder's rings; they are released as soon as they have been copied. */
void ptd_snapshot_triggered(ptd_snapshots *snapshots, ptd_recording *recording,
                            const ptd_trigger_record *trigger, uint64_t signature);

/* For a recording whose rings no snapshot needs any more. */
void ptd_snapshots_forget_recording(ptd_snapshots *snapshots, const ptd_recording *recording);
/* A snapshot that it asked for is still written if the rings have been copied. */
void ptd_snapshots_forget_requester(ptd_snapshots *snapshots, const void *requester);
