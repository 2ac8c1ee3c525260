/* How ptd and ptctl find and run each other. */
#pragma once

#include <limits.h>

#include "lib/base/macro.h"

/* The "ptd" or "ptctl" that belongs to this program: in a build tree, in an installation that was moved, or
 * installed. On failure, path is the place where it should be installed. */
int ptd_find_program(const char *name, char path[PATH_MAX]);

typedef struct ptd_run_options {
        char *const *environment; /* NULL for the caller's */
        int input_fd;             /* -1 for /dev/null */
        int cancel_fd;            /* the program is killed once this is readable; or -1 */
        unsigned timeout_seconds; /* 0 for none */
        bool silent;              /* its standard error goes nowhere */
        bool expendable;          /* the OOM killer takes it first */
} ptd_run_options;

#define PTD_RUN_DEFAULTS (&(const ptd_run_options){ .input_fd = -1, .cancel_fd = -1 })
#define PTD_RUN_OUTPUT_LIMIT_BYTES PTD_MIB

/* Runs a program from $PATH to its end, and yields its output for the caller to free. Returns its exit
 * status, as a shell has it; or -ETIMEDOUT, -ECANCELED, -EFBIG or why it did not start. */
int ptd_run_program(const char *const argv[], const ptd_run_options *options, char **ret_output);
