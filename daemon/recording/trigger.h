/* From a trigger's event to a snapshot, under the trigger's rate limit. */
#pragma once

#include "daemon/recording/snapshot.h"

/* Sets up the state of the triggers that the spec has. */
int ptd_triggers_init(ptd_recording *recording);

/* Why it cannot fire now, or NULL. */
const char *ptd_trigger_problem(const ptd_recording *recording, const ptd_trigger_state *state);

/* Does what a ptd_trigger_handler must. */
void ptd_trigger_fire(ptd_snapshots *snapshots, ptd_recording *recording, const ptd_trigger_record *trigger);
/* For a call of ptd_trigger(). Does nothing unless the recording covers the process. */
void ptd_trigger_fire_program(ptd_snapshots *snapshots, ptd_recording *recording, pid_t pid,
                              long claimed_tid, char *reason);
