/* A ptd that serves one ptctl and ends with it, for machines where none runs. */
#pragma once

#include <sys/types.h>

#include "lib/control/client.h"

typedef struct ctl_private_daemon {
        pid_t pid;         /* 0 if none was started */
        char *directory;   /* of its socket, store and log */
        bool keeps_bundle; /* the directory stays if the store has one */
} ctl_private_daemon;

int ctl_private_daemon_start(ctl_private_daemon *daemon, ptd_client **ret, ptd_error *err);

/* Also after a failed start. Removes all that the daemon wrote. */
void ctl_private_daemon_stop(ctl_private_daemon *daemon);
