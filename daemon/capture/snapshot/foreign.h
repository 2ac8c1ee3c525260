/* Takes other processes' control flow out of a bundle, where its rings were not the recording's alone. */
#pragma once

#include "daemon/capture/source/source.h"

/* Whether the rings traced others than the target at that time. */
bool ptd_foreign_at(const ptd_foreign *foreign, uint64_t time_ns);

/* The bundle lists the recording's own processes, and its switch records are in order and still name the
 * others. Of the times that foreign lists, only packets that the clock proves to be of a listed process
 * stay. Where it cannot tell, the bundle gets a pause. */
int ptd_foreign_remove_packets(const ptd_foreign *foreign, ptd_bundle *bundle);
