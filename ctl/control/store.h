/* Bundles that come from the daemon, for the verbs that read one. */
#pragma once

#include "lib/bundle/bundle.h"

/* The store's directory, for the caller to free. */
int ctl_find_store(bool may_start_daemon, char **ret, ptd_error *err);

/* The path that a BUNDLE operand means, for the caller to free: itself if it exists, or else `last` or a
 * name in the daemon's store. An operand that is neither comes back as it is. */
int ctl_resolve_bundle(const char *operand, char **ret_path, ptd_error *err);

/* A snapshot of a running recording that leaves nothing in the store. name may be NULL if there is only
 * one recording. */
int ctl_live_bundle(const char *name, ptd_bundle **ret, ptd_error *err);
