/* Serves ptd_trigger(). */
#pragma once

#include "daemon/recording/registry.h"

/* Takes over the datagram socket. The source is the caller's, even if this fails. */
int ptd_trigger_socket_serve(ptd_registry *registry, int fd, sd_event_source **ret);
