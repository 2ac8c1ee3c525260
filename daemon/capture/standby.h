/* Does ahead of time what is slow about starting a recorder with on_crash or on_exit. A service can crash
 * a few milliseconds after its cgroup is made, and loading and attaching BPF programs takes longer than
 * that. */
#pragma once

#include "daemon/capture/capture.h"

typedef struct ptd_standby ptd_standby;

/* What the host refuses is left to the recorder's start, which reports it. NULL if memory is short. */
ptd_standby *ptd_standby_new(ptd_capture *capture, bool uses_pt);
void ptd_standby_free(ptd_standby *standby);
