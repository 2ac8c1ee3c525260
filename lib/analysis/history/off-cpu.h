/* When each thread was off the CPU, from the switch records, and what the records of long waits add to that.
 */
#pragma once

#include "lib/bundle/bundle.h"
#include "lib/bundle/pauses.h"
#include "lib/format/records.h"

/* A time that a thread spent off the CPU. */
typedef struct ptd_off_cpu {
        int32_t pid, tid;
        uint64_t from_ns, until_ns;    /* until_ns is 0 if the thread never came back */
        bool preempted;                /* it could have run; otherwise it was blocked */
        bool throttled;                /* and did not, because its cgroup had no CPU time left */
        bool began_earlier;            /* from_ns is only where the history begins */
        const ptd_wait_record *record; /* NULL unless the kernel noted how it began and ended */
} ptd_off_cpu;

/* A zeroed one is empty. */
typedef struct ptd_off_cpu_index {
        ptd_off_cpu *intervals; /* by thread, then time */
        size_t count;
        ptd_wait_record *records; /* by time */
        size_t n_records;
        ptd_pause_index pauses;
        uint64_t complete_from_ns; /* from then on a thread ran whenever it has no interval; may be PTD_NEVER
                                    */
} ptd_off_cpu_index;

/* The bundle must outlive the index. Clear it on failure too. */
int ptd_off_cpu_index_init(ptd_off_cpu_index *index, const ptd_bundle *bundle);
void ptd_off_cpu_index_clear(ptd_off_cpu_index *index);

/* A thread's intervals, oldest first. Returns the count. */
size_t ptd_off_cpu_index_find(const ptd_off_cpu_index *index, int32_t pid, int32_t tid,
                              const ptd_off_cpu **ret);
/* The one that a time lies in, or NULL. */
const ptd_off_cpu *ptd_off_cpu_index_at(const ptd_off_cpu_index *index, int32_t pid, int32_t tid,
                                        uint64_t time_ns);

/* The pause that a time lies in, if it is unknown who ran during that; or NULL. */
const ptd_pause *ptd_off_cpu_index_pause_at(const ptd_off_cpu_index *index, uint64_t time_ns);

/* Until when it counts. One that has not ended lasts until the event or, if it began later, the snapshot. */
uint64_t ptd_off_cpu_end_ns(const ptd_off_cpu *interval, const ptd_bundle *bundle);
