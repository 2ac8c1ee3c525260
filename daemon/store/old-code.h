/* A ring can reach back over many deploys. Their binaries must not make one bundle crowd out the others. */
#pragma once

#include "lib/bundle/bundle.h"

/* Of the files that only processes mapped which had ended before the event, keeps the most recent ones, up
 * to limit_bytes. The others are marked as missing, and so are the files that nothing maps. */
int ptd_limit_old_code(ptd_bundle *bundle, uint64_t limit_bytes);
