/* Gets hold of a core dump. This may start a program, so it comes before the sandbox. */
#pragma once

#include "lib/bundle/bundle.h"

/* Stands for the core dump that the bundle points to. */
#define CTL_CORE_AUTO "auto"

/* Maps the file, unpacked under $TMPDIR if it is compressed. */
int ctl_map_core(const char *path, ptd_blob *ret, ptd_error *err);
/* The same for the one that a bundle points to. Returns 0 without content if it points to none. */
int ctl_map_own_core(const ptd_bundle *bundle, ptd_blob *ret, ptd_error *err);
