/* Makes a bundle of what "perf record -e intel_pt" wrote. */
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/convert/import/options.h"

/* Reads the file or the pipe format from untrusted bytes, which must outlive the bundle. It opens none of
 * the files that they name: those are left without content. options may be NULL. */
int ptd_import_perf(const void *data, size_t size, const ptd_import_options *options, ptd_bundle **ret,
                    ptd_error *err);

/* Gives each mapped file its content, or else the reason why it has none. */
int ptd_import_find_binaries(ptd_bundle *bundle, const ptd_import_options *options, ptd_error *err);
