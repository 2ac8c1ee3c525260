/* Carrying out requests. */
#pragma once

#include "daemon/manager.h"

/* The server's on_request, whose userdata is the manager. */
void ptd_dispatch(ptd_connection *client, ptd_request *request, void *userdata);

/* A request about a unit is carried out once systemd has answered, unless it was only for its client. */
void ptd_inquiries_forget_client(ptd_manager *manager, const ptd_connection *client);
void ptd_inquiries_cancel(ptd_manager *manager);
