/* Carrying out requests. */
#pragma once

#include "daemon/server.h"

/* The server's on_request, whose userdata is the manager. */
void ptd_dispatch(ptd_connection *client, ptd_request *request, void *userdata);
