/* What code-writes.bpf.c shares with the daemon. */
#pragma once

#include <linux/types.h>

/* Memory of a process was written from outside, or replaced by mremap(). It may or may not have been code.
 */
typedef struct ptd_code_write {
        __u64 start, end;
        __u64 began_ns, ended_ns; /* CLOCK_MONOTONIC */
        __s64 pid;
} ptd_code_write;
