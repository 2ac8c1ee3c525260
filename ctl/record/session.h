/* A recording of one child process that leaves nothing behind: what `record` and `doctor` stand on. */
#pragma once

#include "ctl/record/cgroup.h"
#include "ctl/record/private-daemon.h"

typedef struct ctl_session {
        ptd_client *client;
        ctl_private_daemon daemon;
        ctl_cgroup cgroup;
        uint64_t buffer_size_bytes; /* for the next recording, if not 0 */
        bool on_crash;              /* likewise: a crash saves a bundle in the store */
        bool crash_is_optional;     /* so a daemon that cannot watch for that records all the same */
        pid_t child;
        yajl_val started; /* the daemon's reply */
        const char *name; /* of the recording, while it runs */
} ctl_session;

/* Connects to the daemon, or starts a private one if none runs. */
int ctl_session_open(ctl_session *session, ptd_error *err);

/* Puts a stopped child in a new cgroup and records that, with the ctl_recording_options and triggers that
 * were given. A caller who may make no cgroup gets a recording of the process. */
int ctl_session_record(ctl_session *session, pid_t child, ptd_error *err);

/* Ends the recording, after which the session can make another. */
void ctl_session_stop(ctl_session *session);

void ctl_session_close(ctl_session *session);
