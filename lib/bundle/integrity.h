/* Whether an opened bundle still holds what was written. */
#pragma once

#include "lib/bundle/bundle.h"

typedef struct ptd_integrity {
        size_t matched;  /* checksums */
        char **problems; /* a clause for each file that is gone or has changed */
        size_t n_problems;
} ptd_integrity;

/* Returns 0 or -ENOMEM. Clear *ret in either case. */
int ptd_bundle_check(ptd_bundle *bundle, ptd_integrity *ret);
void ptd_integrity_clear(ptd_integrity *integrity);
