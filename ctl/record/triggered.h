/* The bundles that a session's triggers have saved in the daemon's store. */
#pragma once

#include "ctl/record/session.h"

/* Call it when the command has ended. Moves the bundles to a checked destination, which is number 1, and to
 * DESTINATION-2 and so on, and says so on stderr. Yields the daemon's entry for the first, or NULL if there
 * is none. One that cannot be moved stays in the store. */
int ctl_session_move_triggered(ctl_session *session, const char *destination, unsigned first_number,
                               yajl_val *ret, ptd_error *err);
