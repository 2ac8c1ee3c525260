/* How much of a thread's time on the CPU the kernel took, by its samples. */
#pragma once

#include "lib/analysis/waits/wait.h"

/* A zeroed one knows nothing. */
typedef struct ptd_kernel_time {
        uint64_t time_ns;
        /* Each of these has more than half of all samples. */
        bool is_most, in_faults, in_one_call;
        int32_t system_call; /* that one */
} ptd_kernel_time;

int ptd_kernel_time_find(const ptd_analysis *analysis, ptd_thread *thread, ptd_window window,
                         ptd_kernel_time *ret, ptd_error *err);
/* ", mostly in the kernel, for read", or nothing. */
ptd_phrase ptd_kernel_time_describe(const ptd_kernel_time *kernel);
/* Adds members to the open object. */
void ptd_kernel_time_json(const ptd_kernel_time *kernel, ptd_json *json);
