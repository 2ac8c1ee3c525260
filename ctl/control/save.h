/* Taking a snapshot and getting it to where the user wants it. */
#pragma once

#include "ctl/control/request.h"
#include "lib/bundle/bundle.h"

typedef struct ctl_snapshot {
        const char *name; /* of the recording; may be NULL, as may the other strings */
        ptd_trigger_kind trigger;
        const char *reason;
        pid_t pid; /* that ended, and the signal that ended it; 0 if there is none */
        int signal;
        bool compact;
} ctl_snapshot;

/* Refuses a destination that exists or cannot be written, so that nothing is recorded or frozen in vain.
 * Yields its absolute path, for the caller to free. */
int ctl_check_destination(ptd_client *client, const char *path, char **ret, ptd_error *err);

/* Saves a snapshot at a checked destination or, if that is NULL, under a new name in the store. Yields the
 * daemon's reply, with the bundle's final name and path. What cannot be copied to the destination stays in
 * the store, and the message says where. */
int ctl_snapshot_save(ptd_client *client, const ctl_snapshot *snapshot, const char *destination,
                      yajl_val *ret, ptd_error *err);

/* Opens a snapshot whose files last only as long as the connection. ret_reply may be NULL. */
int ctl_snapshot_open(ptd_client *client, const ctl_snapshot *snapshot, ptd_bundle **ret,
                      yajl_val *ret_reply, ptd_error *err);

bool ctl_is_in_store(ptd_client *client, const char *destination);
/* Writes a bundle of the store to a checked destination, and gives the daemon's entry for it the new place.
 */
int ctl_copy_bundle(ptd_bundle *bundle, yajl_val entry, const char *destination, ptd_error *err);

/* One line on what was saved, from the daemon's entry for it. */
void ctl_bundle_print(yajl_val bundle, FILE *file);
