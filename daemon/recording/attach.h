/* Getting a recording onto its target, and keeping it on its unit.
 *
 * A recorder follows a cgroup that is removed and made again. What is left to do here is a cgroup that does
 * not exist yet, a unit whose cgroup changes, and obstacles that may pass. The first costs no polling: the
 * cgroup's parent is watched, so recording begins before the unit's first process does much. */
#pragma once

#include "daemon/recording/recording.h"

/* Makes the first attempt to start the recorder and, as far as mode allows, keeps trying. The arguments are
 * those of ptd_recording_start(). */
int ptd_attach_begin(ptd_recording *recording, ptd_start_mode mode, const ptd_unit *unit, ptd_error *err);
/* May be called twice, and after a failed begin. */
void ptd_attach_end(ptd_recording *recording);

/* Something has changed that may have removed an obstacle. */
void ptd_attach_retry(ptd_recording *recording);
/* The bus has gone, and the watches on units with it. */
void ptd_attach_rewatch(ptd_recording *recording);
