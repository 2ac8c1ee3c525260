/* Where the kernel sends a crash's core dump. ptd writes none itself. */
#pragma once

#include <sys/types.h>

#include "lib/bundle/trigger-record.h"

/* What core_pattern can refer to, of the thread that got the fatal signal. Zero is unknown. */
typedef struct ptd_core_facts {
        pid_t tid, own_pid, own_tid;
        const char *name, *executable, *directory;
        bool limited; /* its limit on the size of a core allows no file */
} ptd_core_facts;

/* Fills in core and core_dump for a process that has died of a signal, as far as memory allows. */
void ptd_core_dump_describe(const char *pattern, bool uses_pid, const ptd_core_facts *facts,
                            ptd_trigger_record *trigger);
/* The same with this host's settings. */
void ptd_core_dump_find(const ptd_core_facts *facts, ptd_trigger_record *trigger);
