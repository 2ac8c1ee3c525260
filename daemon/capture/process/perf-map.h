/* Finds /tmp/perf-PID.map as a process sees it: in its mount namespace, and under its pid there.
 *
 * A JIT may create the file at any time, and a container's /tmp goes with its last process. So the directory
 * is held from the first JIT code on, and the file from the exit on. Only guarded calls touch either. */
#pragma once

#include "daemon/capture/process/code.h"

/* A zeroed one knows nothing. */
typedef struct ptd_perf_map_watch {
        bool sought, located;
        int directory; /* if it is located */
        pid_t own_pid;
        uid_t uid;
        time_t started;

        /* After the exit. release.h copies the file like any other that no process has. */
        ptd_code *kept;
        const char *refusal;
} ptd_perf_map_watch;

void ptd_perf_map_watch_clear(ptd_perf_map_watch *watch);
/* For a process that has JIT code. Only the first call does anything. tid is a live thread of it. */
void ptd_perf_map_watch_locate(ptd_perf_map_watch *watch, pid_t pid, pid_t tid);
/* The process has exited. */
void ptd_perf_map_watch_end(ptd_perf_map_watch *watch, ptd_code_cache *cache);

/* Gives the whole file as it is now, by a descriptor; or why it is refused; or nothing if there is none. */
int ptd_perf_map_watch_export(const ptd_perf_map_watch *watch, ptd_perf_map *ret);
