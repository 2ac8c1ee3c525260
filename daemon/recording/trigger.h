/* From a trigger's event to a snapshot, under the trigger's rate limit. */
#pragma once

#include "daemon/recording/recording.h"

/* Sets up the state of the triggers that the spec has. */
int ptd_triggers_init(ptd_recording *recording);

/* A ptd_trigger_handler, whose userdata is the recording. */
void ptd_trigger_on_event(ptd_recorder *recorder, const ptd_trigger_record *trigger, void *userdata);

/* Serves ptd_trigger() on a datagram socket, which it takes over. */
int ptd_triggers_listen(ptd_manager *manager, int fd);
