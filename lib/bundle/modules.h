/* Between LLDB's one module list per process and ptd's files and mappings. Both return 0 or -ENOMEM. */
#pragma once

#include "lib/bundle/bundle.h"

/* Maps the files of a description that was just read, checks their build ids, and gives mappings to the
 * processes, or the kernel, that have only modules. */
int ptd_modules_load(ptd_bundle *bundle, int dir_fd);

/* Remakes each process's modules: the binaries that it mapped last, and earlier ones where there is room.
 * The files have their paths by now. */
int ptd_modules_derive(ptd_bundle *bundle);
