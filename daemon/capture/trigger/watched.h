/* The functions that a recording's triggers are about, and where its processes have them. Each new file that
 * a function may be in is handed to a helper, so a trigger follows a deploy and the daemon reads no symbols.
 */
#pragma once

#include "daemon/capture/trigger/hit.h"

typedef struct ptd_watched_function {
        ptd_function_spec spec;
        bool loaded;       /* by a live process, at an address that is known */
        ptd_error absence; /* if not */
        /* Set by whoever places its breakpoints, with a code if that has failed. */
        ptd_error obstacle;
} ptd_watched_function;

typedef struct ptd_searched_file ptd_searched_file;

typedef struct ptd_watched {
        const ptd_trigger_context *context;
        ptd_helper *helper;
        ptd_watched_function *functions;
        size_t n_functions;
        uint64_t since_realtime_ns;

        ptd_map files;                /* by a hash of their identity */
        ptd_searched_file *searching; /* one at a time */
        ptd_helper_call *call;
        sd_event_source *timer; /* for an IFUNC whose process has not chosen yet */
} ptd_watched;

int ptd_watched_init(ptd_watched *watched, const ptd_trigger_context *context,
                     const ptd_recorder_options *options);
void ptd_watched_clear(ptd_watched *watched);
/* Looks at what the processes have mapped now. When it finds out more later, it calls the owner's changed().
 */
int ptd_watched_update(ptd_watched *watched);

/* Where the function begins in a region, or 0. */
uint64_t ptd_watched_address(const ptd_watched *watched, const ptd_watched_function *function,
                             const ptd_region *region);
bool ptd_watched_begins_at(const ptd_watched *watched, const ptd_watched_function *function, pid_t pid,
                           uint64_t address);
/* Adds each address at which a live process has the function, which leads to the function. */
int ptd_watched_list_addresses(const ptd_watched *watched, ptd_watched_function *function,
                               ptd_map *addresses);
/* Why the function's trigger cannot fire now, or NULL. */
const char *ptd_watched_problem(const ptd_watched_function *function);
