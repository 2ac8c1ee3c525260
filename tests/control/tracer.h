/* Injects a fault into another process at the system call that a countdown picks. */
#pragma once

#include <sys/types.h>

#include "tests/control/countdown.h"

/* Returns once all threads of the target are watched. The call fails with ENOMEM or, with kill_target, the
 * target gets SIGKILL just before it. Killing the returned process lets the target go. */
pid_t tracer_start(pid_t target, countdown *calls, bool kill_target);
