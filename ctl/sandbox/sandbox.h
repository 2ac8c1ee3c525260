/* Confines ptctl while it reads a bundle, which may be a stranger's. docs/reference/analysis.md says what is
 * left to it. What it must do beyond that, it asks of the broker. */
#pragma once

#include "lib/base/error.h"

/* What a verb needs, said before it opens its bundle. */

/* Lets it make this one path, through a ptd_stage or ctl_redirect(). path may be NULL or "-". */
void ctl_sandbox_allow_output(const char *path);
/* Lets it read a file that the user named, at any time. path may be NULL. */
void ctl_sandbox_allow_input(const char *path);
/* Lets it read files that are named like source code. */
void ctl_sandbox_allow_sources(void);

/* From here on it can change nothing but its outputs, and reach no other process or host. It can still read
 * everything, since a bundle may name files anywhere. Does nothing the second time. */
int ctl_sandbox_enter(ptd_error *err);
/* The same, for when the bundle's files are mapped. Of the user's others, it can then read only binaries and
 * what was allowed. */
int ctl_sandbox_narrow(ptd_error *err);

/* For the shell; "" if the user wants none. */
const char *ctl_pager_command(void);
/* Starts the pager, and returns the descriptor that leads to it. */
int ctl_sandbox_page(void);
/* Opens for writing an output that is no regular file. */
int ctl_sandbox_open_output(const char *path);

/* Removes the temporary files. With wait set, also waits for the pager, whose descriptors must be closed;
 * without, it is safe in a signal handler. */
void ctl_sandbox_leave(bool wait);
