/* The follower's inner loop. It takes plain calls, returns and tail calls straight from the decoder's steps,
 * and reports those that end as blocks. */
#pragma once

#include "lib/analysis/stack/follower.h"
#include "lib/analysis/stack/leaps.h"

/* Stops before the first transfer that needs more. Returns the stack's result. */
int ptd_follower_take_route(ptd_follower *follower, ptd_leaps *leaps, ptd_route *route);
