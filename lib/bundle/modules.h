/* Between LLDB's one module list per process and ptd's files and mappings. */
#pragma once

#include "lib/bundle/bundle.h"

/* A module may have a thousand executable segments, and be listed a million times. */
#define PTD_MODULES_MAX_MAPPINGS 2000000

/* Maps the files of a description that was just read, checks their build ids, and gives mappings to the
 * processes, or the kernel, that have only modules. -E2BIG if those are too many, or -ENOMEM. */
int ptd_modules_load(ptd_bundle *bundle, int dir_fd);

/* Remakes each process's modules: the binaries that it mapped last, and earlier ones where there is room.
 * Once max_modules are listed, the processes that matter less get none. The files have their paths by now.
 * Returns 0 or -ENOMEM. */
int ptd_modules_derive(ptd_bundle *bundle, size_t max_modules);
