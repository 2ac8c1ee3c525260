/* The program that `doctor` records: a child of ptctl that runs one round of instructions many times. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* Leaves the child stopped, for ctl_command_finish(). */
int ctl_known_program_spawn(unsigned rounds, pid_t *ret, ptd_error *err);

/* The address of each instruction of one round, as the CPU reports them when it single-steps. That owes
 * nothing to Intel PT or to the decoder. It leaves the caller pinned to one CPU. The caller frees *ret. */
int ctl_known_program_step(uint64_t **ret, size_t *ret_count, ptd_error *err);
