/* Asking the flight recorder for a snapshot from inside the recorded program. */
#pragma once

#include <ptd/error.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Asks ptd to snapshot the recordings that cover the caller. The bundle keeps the calling thread's id and
 * the first 256 bytes of reason, which may be NULL.
 *
 * It never blocks, allocates no memory and keeps errno; any thread or signal handler may call it. Returns 0
 * if the request was queued, or a negative errno, as when no daemon runs. The result may be ignored. */
PTD_PUBLIC int ptd_trigger(const char *reason);

#ifdef __cplusplus
}
#endif
