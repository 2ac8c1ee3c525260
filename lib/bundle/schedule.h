/* Who ran where and when: lists of switches for those who write a bundle, and time slices for its readers.
 */
#pragma once

#include "lib/base/map.h"
#include "lib/bundle/pauses.h"
#include "lib/format/records.h"

/* For maps. A tid alone may be of several processes over time. */
static inline uint64_t ptd_thread_key(int64_t pid, int64_t tid) {
        return (uint64_t) pid << 32 | (uint32_t) tid;
}

/* The switches of one CPU, oldest first. A zeroed one is empty. */
typedef struct ptd_switch_list {
        ptd_switch *items;
        size_t count;
} ptd_switch_list;

int ptd_switch_list_add(ptd_switch_list *list, ptd_switch item);
/* Adds a switch that has no record of its own. An id of -1 stands for an unknown thread. */
int ptd_switch_list_imply(ptd_switch_list *list, int32_t pid, int32_t tid, bool out, uint64_t time_ns);
/* Replaces the CPU's switch records. */
int ptd_switch_list_store(const ptd_switch_list *list, ptd_cpu *cpu);
void ptd_switch_list_clear(ptd_switch_list *list);

/* A time for which one thread was on a CPU. The idle task has none. */
typedef struct ptd_time_slice {
        uint64_t from_ns, until_ns;          /* 0 and PTD_NEVER are open-ended */
        struct ptd_scheduled_thread *thread; /* NULL if the bundle does not list it */
        int32_t pid, tid;                    /* -1 if unknown */
        uint32_t lane;                       /* its number among the schedule's */
        uint32_t visit;      /* the same for a thread's time slices as long as it keeps to one lane */
        uint32_t next_owner; /* the first later one in the lane that is another visit or thread's, or
                                uncertain */
        bool inferred;       /* no record marks its start */
        bool switched_out;   /* a record marks its end */
        bool preempted;      /* which says that the thread could have run on */
        bool uncertain;      /* records are missing, so others may have run too */
        bool repeated;       /* is uncertain because the clock jumped back, and its times came twice */
} ptd_time_slice;

typedef struct ptd_scheduled_thread {
        const ptd_process *process;
        const ptd_task *task;
        uint64_t since_ns;       /* older records with its ids are those of an earlier thread */
        ptd_time_slice **slices; /* in order, without overlap */
        size_t n_slices;
} ptd_scheduled_thread;

/* A CPU; or in a bundle without CPUs, the stream of one thread. */
typedef struct ptd_lane {
        const ptd_cpu *cpu; /* NULL for a thread's stream */
        const ptd_stream *stream;
        ptd_time_slice *slices; /* in order, without overlap */
        size_t n_slices;
        bool exclusive;                               /* it has one time slice, which is open at both ends */
        uint64_t known_from_ns;                       /* who ran before is forgotten */
        uint64_t repeated_from_ns, repeated_until_ns; /* 0 unless the switch records jump back */
} ptd_lane;

typedef struct ptd_schedule {
        ptd_pause_index pauses;
        ptd_scheduled_thread *threads; /* in the bundle's order */
        size_t n_threads;
        ptd_map thread_by_id, thread_by_tid;
        ptd_lane *lanes; /* those of CPUs have the numbers of the bundle's */
        size_t n_lanes;
        uint64_t known_from_ns;  /* on all CPUs */
        uint64_t last_switch_ns; /* 0 if there is none */
} ptd_schedule;

/* The bundle's CPUs, processes and pauses must stay where they are. Clear the schedule on failure too. */
int ptd_schedule_init(ptd_schedule *schedule, const ptd_bundle *bundle);
void ptd_schedule_clear(ptd_schedule *schedule);

/* NULL if there is none. */
ptd_scheduled_thread *ptd_schedule_thread(const ptd_schedule *schedule, int32_t pid, int32_t tid);
/* Of the threads that had this tid, the trigger's, or else the one that lived last. NULL if there is none.
 */
ptd_scheduled_thread *ptd_schedule_find_tid(const ptd_schedule *schedule, int64_t tid);

/* Whether records prove that the thread was off all CPUs from the end of one of its time slices until
 * *ret_until_ns, which is PTD_NEVER if it did not come back. */
bool ptd_scheduled_thread_absent_after(const ptd_scheduled_thread *thread, size_t slice,
                                       uint64_t *ret_until_ns);

/* The number of the first time slice that ends after a time, or n_slices. */
uint32_t ptd_lane_first_ending_after(const ptd_lane *lane, uint64_t time_ns);
/* Widens the times that came twice. */
void ptd_lane_add_repeat(ptd_lane *lane, uint64_t from_ns, uint64_t until_ns);
/* Sets next_owner anew, after time slices have become uncertain. */
void ptd_lane_link_owners(ptd_lane *lane);
