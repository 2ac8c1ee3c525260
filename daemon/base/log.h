/* Logging: to the journal under systemd, and otherwise to standard error. Safe on any thread. */
#pragma once

#include <syslog.h>

#include "lib/base/macro.h"

/* Messages less urgent than max_priority are dropped. */
void ptd_log_open(int max_priority);

/* Control characters are escaped, so any name may be passed. */
void ptd_log(int priority, const char *format, ...) PTD_PRINTF(2, 3);
