/* What a trigger's record needs to know about the process that set it off. */
#pragma once

#include <sys/types.h>

#include "daemon/capture/state/pid-namespace.h"
#include "lib/bundle/bundle.h"

/* Where to look for the core dump, given the kernel's core_pattern and the crashed program's name, which
 * may be NULL. The caller frees it. NULL if memory is short. */
char *ptd_core_dump_hint(const char *pattern, bool uses_pid, const ptd_trigger_record *trigger,
                         const char *program);

/* Adds the hint for this host to a crash. Drops a thread id that a program gave, but that is not its own. */
void ptd_bundle_complete_trigger(ptd_bundle *bundle);
