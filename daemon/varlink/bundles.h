/* The methods that wait for the disk. Unless they fail, they answer their client later. */
#pragma once

#include "daemon/varlink/service.h"

int ptd_bundles_snapshot(ptd_service *service, ptd_connection *client, const ptd_request *request,
                         ptd_error *err);
/* method is List or Metrics. */
int ptd_bundles_list(ptd_service *service, ptd_connection *client, ptd_method method, ptd_error *err);
int ptd_bundles_probe(ptd_service *service, ptd_connection *client, ptd_error *err);
int ptd_bundles_remove(ptd_service *service, ptd_connection *client, const char *bundle, ptd_error *err);
int ptd_bundles_keep(ptd_service *service, ptd_connection *client, const char *name, ptd_error *err);

/* The snapshots' on_done, whose userdata is the service. Tells the requester and the watchers. */
void ptd_bundles_on_snapshot(const ptd_snapshot_request *request, const ptd_snapshot_result *result,
                             void *userdata);

/* Also removes its temporary bundles. */
void ptd_bundles_forget_client(ptd_service *service, const ptd_connection *client);
