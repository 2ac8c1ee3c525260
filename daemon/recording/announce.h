/* One journal entry for each triggered bundle, with the sentence of "ptctl why". A helper makes that, and it
 * goes into the bundle's label too. */
#pragma once

#include "daemon/base/helper.h"
#include "daemon/recording/known-crashes.h"
#include "daemon/store/housekeeping.h"

typedef struct ptd_announcer {
        ptd_housekeeping *housekeeping;
        ptd_helper *helper;
        size_t n_waiting;
        ptd_known_crashes crashes; /* the helper unwinds them too */
} ptd_announcer;

/* Takes the entry's label. If the helper fails or is far behind, the entry goes without the sentence. */
void ptd_announce_triggered(ptd_announcer *announcer, ptd_store_entry *entry);
/* At once, for a bundle that a person asked for. */
void ptd_announce_requested(const ptd_announcer *announcer, const ptd_store_entry *entry);
