/* Snapshots: frozen on the loop, one at a time, and written on the worker. */
#pragma once

#include "daemon/recording/recording.h"

/* For the Snapshot method. Unless it fails, the client is answered once the bundle is on disk. */
int ptd_snapshot_requested(ptd_manager *manager, ptd_connection *client, const ptd_request *request,
                           ptd_error *err);

/* The caller holds the recorder's rings; they are released as soon as they have been copied. */
void ptd_snapshot_triggered(ptd_recording *recording, const ptd_trigger_record *trigger);

/* Whether so many triggered snapshots wait for the disk that another would only keep the rings still. */
bool ptd_snapshots_are_backed_up(const ptd_manager *manager);

/* For a recording whose rings no snapshot needs any more. */
void ptd_snapshots_forget_recording(ptd_manager *manager, const ptd_recording *recording);
/* A snapshot that it asked for is still written if the rings have been copied. */
void ptd_snapshots_forget_client(ptd_manager *manager, const ptd_connection *client);
