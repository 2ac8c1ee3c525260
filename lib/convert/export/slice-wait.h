/* What the exports say of a slice off the CPU: what it was for, and who ended it. */
#pragma once

#include "lib/analysis/waits/wait.h"
#include "lib/convert/export/slices.h"

/* The phrases are raw bytes. */
typedef struct ptd_slice_wait {
        ptd_wait wait;
        ptd_phrase cause;       /* "waiting for a lock in cache_get" */
        ptd_phrase outcome;     /* "woken by thread 41 in reload_config", "not ended" or "" */
        ptd_phrase system_call; /* "futex" or "" */
} ptd_slice_wait;

/* The slice must have an interval. */
void ptd_slice_wait_explain(const ptd_slicer *slicer, const ptd_slice *slice, ptd_slice_wait *ret);
/* The cause and the outcome as one. */
ptd_phrase ptd_slice_wait_note(const ptd_slice_wait *wait);

/* One end of the arrow that leads from the waker to the woken thread. */
typedef struct ptd_arrow_end {
        ptd_thread *thread;
        uint64_t time_ns;
        ptd_label label;
} ptd_arrow_end;

/* For any slice. False unless it is a wait that an exported thread ended, within the exported time. */
bool ptd_slice_wake_arrow(const ptd_slicer *slicer, const ptd_slice *slice, ptd_arrow_end *ret_from,
                          ptd_arrow_end *ret_to);
