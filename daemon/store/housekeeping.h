/* The store's chores, as jobs on the worker: listing, removing, pruning, and temporary bundles. */
#pragma once

#include "daemon/manager.h"

int ptd_housekeeping_init(ptd_manager *manager);

/* These answer the client later, unless they fail. method is List or Metrics. */
int ptd_list_requested(ptd_manager *manager, ptd_connection *client, ptd_method method, ptd_error *err);
int ptd_remove_requested(ptd_manager *manager, ptd_connection *client, const char *bundle, ptd_error *err);

/* Prunes, and sets a timer for when the next bundle will be too old. */
void ptd_prune_soon(ptd_manager *manager);

int ptd_temporary_check_limit(const ptd_manager *manager, const ptd_connection *owner, ptd_error *err);
/* Removes the bundle when its owner goes, or at once if owner is NULL. */
void ptd_temporary_add(ptd_manager *manager, ptd_connection *owner, const char *name);
int ptd_keep_requested(ptd_manager *manager, ptd_connection *client, const char *name, ptd_error *err);

void ptd_housekeeping_forget_client(ptd_manager *manager, const ptd_connection *client);
