/* Running the COMMAND of `record` and `yield`. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* Starts a command and leaves it stopped before its first instruction. From here on ptctl outlives the
 * signals that a terminal sends, and passes SIGTERM and SIGHUP on to the command. */
int ctl_command_spawn(char **argv, pid_t *ret, ptd_error *err);

/* Lets a stopped child run to its end, and returns the status that waitpid() gave. Sets *child to 0. */
int ctl_command_finish(pid_t *child, ptd_error *err);

/* Ends a child that was not finished, for PTD_AUTO. */
void ctl_command_abandon(pid_t *child);

/* What a shell would make of a wait status: 128 and the signal's number, if one ended the command. */
int ctl_command_exit_status(int wait_status);
