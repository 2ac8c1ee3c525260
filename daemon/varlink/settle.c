#include "daemon/varlink/settle.h"

#include <systemd/sd-daemon.h>

static void report_if_settled(ptd_manager *manager) {
        ptd_connection *client;

        if (manager->n_changes > 0)
                return;

        if (PTD_EXCHANGE(manager->owes_readiness, false) && !manager->stopping)
                sd_notify(false, "READY=1");
        TAILQ_FOREACH(client, &manager->server.connections, link)
                if (client->withheld)
                        ptd_reply_send(client, PTD_STEAL(client->withheld));
}

void ptd_change_begin(ptd_manager *manager) {
        manager->n_changes++;
}

void ptd_change_end(ptd_manager *manager) {
        manager->n_changes--;
        report_if_settled(manager);
}

void ptd_reply_when_settled(ptd_connection *client, ptd_json *reply) {
        client->withheld = reply;
}

void ptd_notify_when_settled(ptd_manager *manager) {
        manager->owes_readiness = true;
        report_if_settled(manager);
}
