/* What debug, gdbserver and "why --core" start from: a bundle, one process of it, and its core dump. */
#pragma once

#include "ctl/offline.h"
#include "lib/debug/core/dump.h"

typedef struct ctl_process {
        ptd_blob content; /* of the core dump, until it is read */
        const char *core_name;
        ptd_core *core;
        ptd_debuggee *debuggee;
        ptd_dump *dump; /* NULL without a core */
} ctl_process;

/* Opens a BUNDLE operand for decoding, and maps the core dump before the sandbox closes. core_name may be
 * NULL for none. Unless the core is required, one that cannot be had is only a warning. */
int ctl_open_trace_and_core(ctl_process *process, const char *operand, const char *core_name, bool required,
                            ptd_trace **ret, ptd_error *err);
/* Chooses the process as ptd_debuggee_new() does, and checks the core against it. */
int ctl_process_join(ctl_process *process, ptd_analysis *analysis, ptd_thread *thread, bool required,
                     ptd_error *err);
/* Before the analysis is freed. */
void ctl_process_clear(ctl_process *process);
