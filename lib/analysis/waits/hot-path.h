/* Where a thread spent most of some time. */
#pragma once

#include "lib/analysis/waits/wait.h"

#define PTD_HOT_PATH_FUNCTIONS 64

/* The program's own functions, innermost first. */
typedef struct ptd_hot_path {
        const ptd_function *functions[PTD_HOT_PATH_FUNCTIONS];
        uint64_t call_sites[PTD_HOT_PATH_FUNCTIONS]; /* 0 if unknown */
        size_t count;
        uint64_t seen_ns; /* how much of the time the history holds */
} ptd_hot_path;

/* Finds the innermost function that has more than half of the time, and its callers. With on_cpu, waits do
 * not count. Nor does what lies outside the calls of within, unless that is NULL. Returns 0 if that was most
 * of the time, and otherwise 1. */
int ptd_hot_path_find(ptd_analysis *analysis, ptd_thread *thread, ptd_window window, bool on_cpu,
                      const ptd_function *within, ptd_hot_path *ret, ptd_error *err);
/* Drops the callers of a function, and with inclusive the function too. False if it is not on the path. */
bool ptd_hot_path_cut(ptd_hot_path *path, const ptd_function *function, bool inclusive);
/* "reload_config > parse_file" */
ptd_phrase ptd_hot_path_describe(const ptd_hot_path *path);
