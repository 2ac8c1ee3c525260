/* Looks for code that is no longer what its file says, and that nothing has reported: another tool's
 * uprobes, and where ptd cannot watch for them, a debugger's writes and mremap(). */
#pragma once

#include "lib/bundle/bundle.h"

/* Covers such pages of a process with gaps, if it still lives. Leaves its mappings unsorted. With
 * moves_known, no mremap() has gone unreported. */
int ptd_cover_patches(ptd_bundle *bundle, ptd_process *process, bool moves_known);
