/* Lets go of the files that no recorded process maps any more. An open file blocks umount and keeps a
 * deleted file's space, but later bundles may still need its code, so it is first copied into the daemon's
 * own directory. */
#pragma once

#include "daemon/base/worker.h"
#include "daemon/capture/process/processes.h"

typedef struct ptd_code_release ptd_code_release;

/* Set the first group of fields, and leave the rest zero. */
struct ptd_code_release {
        sd_event *event;
        ptd_code_cache *cache;
        /* Is to call ptd_code_release_keep() for each table of processes. */
        void (*list_tables)(ptd_code_release *release, void *userdata);
        void *userdata;

        char *directory; /* without it, nothing is copied */
        uint64_t keep_free_bytes;
        ptd_worker *worker;
        sd_event_source *timer;
        uint64_t round;
        uint64_t n_copies, copied_bytes;
        bool closing;
};

/* The directory is made when it is needed, and what an earlier daemon left there is removed. Later calls
 * change only how much of its file system the copies leave free. */
int ptd_code_release_configure(ptd_code_release *release, const char *directory, uint64_t keep_free_bytes);
/* For when the cache is empty. */
void ptd_code_release_close(ptd_code_release *release);

/* Processes have changed, so it will look in a moment. */
void ptd_code_release_schedule(ptd_code_release *release);
void ptd_code_release_keep(ptd_code_release *release, const ptd_processes *table);
