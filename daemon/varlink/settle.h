/* Changes that take more than one turn of the loop: a standing recording that asks systemd for its unit, or
 * a stopped one whose rings are still to be copied. Whoever caused one is answered once all are over. */
#pragma once

#include "daemon/manager.h"

void ptd_change_begin(ptd_manager *manager);
void ptd_change_end(ptd_manager *manager);

/* Takes over the reply. A change must be under way. */
void ptd_reply_when_settled(ptd_connection *client, ptd_json *reply);

/* Tells the service manager that the daemon is ready, now or once the changes are over. */
void ptd_notify_when_settled(ptd_manager *manager);
