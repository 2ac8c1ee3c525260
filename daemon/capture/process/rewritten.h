/* Code that is not, or may not be, what its file says. ptd reads the process's memory: pages that equal the
 * file's are the file's, and others are kept as they are now. */
#pragma once

#include "daemon/capture/perf/perf.h"
#include "daemon/capture/process/processes.h"

#define PTD_CODE_REWRITTEN "the process's copy was changed in memory"

/* A process's memory was changed between two times, without a mapping record. Its code there is a gap from
 * the first. If the process still lives, it is known again from the second. */
int ptd_rewritten_apply(ptd_processes *table, const ptd_clock *clock, pid_t pid, uint64_t start,
                        uint64_t end, uint64_t began_ns, uint64_t ended_ns);

/* For anonymous code that has been there since a time. Programs move their own code to huge pages, and then
 * it is still that of the file which was mapped there, or beside it. */
int ptd_rewritten_recognize(const ptd_clock *clock, ptd_known_process *process, uint64_t start, uint64_t end,
                            uint64_t since_ns);
