/* perf reads binaries by absolute path. These give each file of a bundle one. */
#pragma once

#include "lib/bundle/bundle.h"

typedef struct ptd_perf_binaries {
        const ptd_bundle *bundle;
        char *directory;  /* absolute */
        ptd_stage *stage; /* for the copies, if they are needed */
} ptd_perf_binaries;

/* The binaries of a packed bundle have no path, so they go into the new directory copy_directory. binaries
 * starts zeroed, and needs clearing after a failure too. */
int ptd_perf_binaries_open(ptd_perf_binaries *binaries, const ptd_bundle *bundle, const char *copy_directory,
                           ptd_error *err);
/* For the caller to free; NULL if memory is short. */
char *ptd_perf_binaries_path(const ptd_perf_binaries *binaries, const ptd_file *file);
/* Makes the copies. Without this, nothing is left behind. */
int ptd_perf_binaries_commit(ptd_perf_binaries *binaries, ptd_error *err);
void ptd_perf_binaries_clear(ptd_perf_binaries *binaries);
