/* Opening perf events, and the clock that stamps their records. */
#pragma once

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "daemon/capture/host/system.h"
#include "lib/base/error.h"
#include "lib/format/perf-record.h"
#include "lib/format/tsc.h"

/* With a conversion this is perf's own clock, which PT's time stamps can be compared with. A zeroed one is
 * CLOCK_MONOTONIC. */
typedef struct ptd_clock {
        ptd_tsc_conversion conversion;
} ptd_clock;

/* Asks the kernel for its conversion, which a virtual machine may lack. */
int ptd_clock_read(ptd_clock *ret, ptd_error *err);
uint64_t ptd_clock_now(const ptd_clock *clock);

/* A disabled event for user code, whose records carry the thread and the time. */
struct perf_event_attr ptd_event_attr(const ptd_clock *clock, uint32_t type, uint64_t config);
/* One that counts nothing, and exists for its ring or its side records. */
struct perf_event_attr ptd_dummy_attr(const ptd_clock *clock);

/* Whom events watch. */
typedef struct ptd_scope {
        enum {
                PTD_SCOPE_ALL,
                PTD_SCOPE_CGROUP,
                PTD_SCOPE_PROCESSES,   /* with the threads that they start later */
                PTD_SCOPE_DESCENDANTS, /* with the processes too */
                PTD_SCOPE_THREADS,
        } kind;
        int cgroup_fd;
        const ptd_pids *ids; /* of the processes or threads */
} ptd_scope;

/* Returns a descriptor. tid is ignored unless the scope is of processes or threads. */
int ptd_event_open(const struct perf_event_attr *attr, const ptd_scope *scope, pid_t tid, int cpu,
                   ptd_error *err);
int ptd_event_open_in_group(const struct perf_event_attr *attr, const ptd_scope *scope, pid_t tid, int cpu,
                            int leader_fd, ptd_error *err);
void ptd_event_close(int fd);

/* Maps part of an event's ring, shared, and explains a refusal. */
int ptd_event_map(int fd, size_t size, int protection, off_t offset, void **ret, ptd_error *err);
