/* Snapshots: frozen on the loop, one at a time, and written on the worker. */
#pragma once

#include "daemon/recording/recording.h"
#include "daemon/store/housekeeping.h"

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
        ptd_store_entry entry;
        uint64_t freeze_ns;
} ptd_snapshot_result;

typedef struct ptd_snapshots {
        ptd_housekeeping *housekeeping;
        /* A snapshot is on disk, or has failed. */
        void (*on_done)(const ptd_snapshot_request *request, const ptd_snapshot_result *result,
                        void *userdata);
        void *userdata;

        /* There is one frozen copy at a time: that of the snapshot being written. */
        ptd_snapshot *writing;
        TAILQ_HEAD(, ptd_snapshot) waiting;

        uint64_t n_written, n_failed, n_suppressed;
        uint64_t last_freeze_ns;
} ptd_snapshots;

/* Copies the request. Unless this fails, on_done is called for it, perhaps at once. */
int ptd_snapshot_requested(ptd_snapshots *snapshots, ptd_recording *recording,
                           const ptd_snapshot_request *request, ptd_error *err);

/* The caller holds the recorder's rings; they are released as soon as they have been copied. */
void ptd_snapshot_triggered(ptd_snapshots *snapshots, ptd_recording *recording,
                            const ptd_trigger_record *trigger);

/* Whether so many triggered snapshots wait for the disk that another would only keep the rings still. */
bool ptd_snapshots_are_backed_up(const ptd_snapshots *snapshots);

/* For a recording whose rings no snapshot needs any more. */
void ptd_snapshots_forget_recording(ptd_snapshots *snapshots, const ptd_recording *recording);
/* A snapshot that it asked for is still written if the rings have been copied. */
void ptd_snapshots_forget_requester(ptd_snapshots *snapshots, const void *requester);
