/* Reads the code of a process from /proc. */
#pragma once

#include "daemon/capture/process/processes.h"

/* Through one of its live threads. The regions have no times. Those that a relative has too, as a forked
 * worker's siblings do, are shared with it. The caller clears *ret, on failure too. */
int ptd_scan_code(const ptd_processes *table, pid_t pid, pid_t tid, ptd_address_space *ret);
