/* The label that the daemon gives a bundle, wherever that has gone since. */
#pragma once

#include "lib/base/blob.h"
#include "lib/base/json.h"

/* NAME.tar.zst may have a newer label beside it, whose name is NAME and PTD_STORE_LABEL. */
#define CTL_PACKED_SUFFIX ".tar.zst"

/* path is a bundle's directory, a packed bundle or a label by itself. -ENOENT if the bundle has none. */
int ctl_label_read(const char *path, yajl_val *ret);

/* The label of a bundle's directory or a packed bundle, as a file for a copy. */
int ctl_label_export(const char *path, ptd_blob *ret);
/* The same for a label that is read already. */
int ctl_label_to_file(yajl_val label, ptd_blob *ret);
