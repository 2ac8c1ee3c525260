/* Carrying out requests. */
#pragma once

#include "daemon/varlink/service.h"

/* Takes over the listening socket. The members before `server` must be set, and server.access. */
int ptd_service_start(ptd_service *service, int fd);
/* Closes every connection. Also for a service that did not start. */
void ptd_service_stop(ptd_service *service);

/* Sends the replies that have waited for the registry's pending operations. */
void ptd_service_send_deferred(ptd_service *service);
