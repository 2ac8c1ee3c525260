/* Keeps a stream that is being made in a nameless file in $TMPDIR, so that memory stays flat. */
#pragma once

#include "lib/base/blob.h"

int ptd_spool_open(FILE **ret, ptd_error *err);
/* Plain fwrite() will do for a caller that can wait for ptd_spool_map() to report a failure. */
int ptd_spool_write(FILE *spool, const void *data, size_t size, ptd_error *err);

/* Maps all that was written. The blob outlives the spool. */
int ptd_spool_map(FILE *spool, ptd_blob *blob, ptd_error *err);
