#include "daemon/capture/perf/perf.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <x86intrin.h>

#include "lib/base/file.h"
#include "lib/base/units.h"

struct perf_event_attr ptd_event_attr(const ptd_clock *clock, uint32_t type, uint64_t config) {
        bool monotonic = clock->conversion.mult == 0;

        return (struct perf_event_attr){
                .size = sizeof(struct perf_event_attr),
                .type = type,
                .config = config,
                .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                .sample_id_all = true,
                .disabled = true,
                .exclude_kernel = true,
                .exclude_hv = true,
                .use_clockid = monotonic,
                .clockid = monotonic ? CLOCK_MONOTONIC : 0,
        };
}

struct perf_event_attr ptd_dummy_attr(const ptd_clock *clock) {
        return ptd_event_attr(clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
}

static int explain_denial(ptd_error *err) {
        PTD_AUTO(ptd_freep) char *level = NULL;

        if (ptd_read_line(AT_FDCWD, "/proc/sys/kernel/perf_event_paranoid", &level) >= 0 &&
            strtol(level, NULL, 10) >= 3)
                return ptd_error_set(
                        err, -EACCES,
                        "The kernel does not let ptd record, as kernel.perf_event_paranoid is %s; "
                        "run it as root, or with CAP_SYS_ADMIN as ptd.service does",
                        level);
        return ptd_error_set(
                err, -EACCES,
                "The kernel does not let ptd record this; run it as root, or with CAP_PERFMON as "
                "ptd.service does");
}

static int explain_open(const struct perf_event_attr *attr, const ptd_scope *scope, pid_t tid, int r,
                        ptd_error *err) {
        if (r == -EACCES || r == -EPERM)
                return explain_denial(err);
        if (r == -ESRCH)
                return ptd_error_set(err, r, "Thread %d has exited; ps -eL lists the ones that run", tid);
        if (r == -EMFILE || r == -ENFILE)
                return ptd_error_set(
                        err, -EMFILE,
                        "ptd is out of file descriptors; raise its LimitNOFILE=, or record a cgroup "
                        "rather than each thread");
        if (r == -EBUSY)
                return ptd_error_set(
                        err, r,
                        "Another program, such as perf, gdb or LLDB, holds the Intel PT unit or, on an older "
                        "CPU, the branch recorder (LBR); stop it, or record with --source sample");
        if (r == -ENOSPC && attr->type == PERF_TYPE_BREAKPOINT)
                return ptd_error_set(
                        err, -EBUSY,
                        "All four hardware breakpoints are in use; remove another function trigger "
                        "or a debugger's watchpoints");
        if (r == -ENOENT && scope->kind == PTD_SCOPE_CGROUP)
                return ptd_error_set(
                        err, -EOPNOTSUPP,
                        "The kernel cannot filter on this cgroup; check that it still exists and that "
                        "the perf_event controller is not mounted as cgroup v1");
        if (r == -ENOSYS || r == -EINVAL || r == -E2BIG || r == -ENOENT)
                return ptd_error_set(
                        err, -EOPNOTSUPP,
                        "The kernel refuses a perf event (%s); ptd needs Linux 5.13 or later, with "
                        "perf events",
                        strerror(-r));
        return ptd_error_set(err, r, "Cannot open a perf event: %m");
}

int ptd_event_open(const struct perf_event_attr *attr, const ptd_scope *scope, pid_t tid, int cpu,
                   ptd_error *err) {
        return ptd_event_open_in_group(attr, scope, tid, cpu, -1, err);
}

int ptd_event_open_in_group(const struct perf_event_attr *attr, const ptd_scope *scope, pid_t tid, int cpu,
                            int leader_fd, ptd_error *err) {
        struct perf_event_attr copy = *attr;
        unsigned long flags = PERF_FLAG_FD_CLOEXEC;
        int target = tid, fd;

        if (scope->kind == PTD_SCOPE_ALL)
                target = -1;
        if (scope->kind == PTD_SCOPE_CGROUP) {
                target = scope->cgroup_fd;
                flags |= PERF_FLAG_PID_CGROUP;
        }
        copy.inherit_thread = scope->kind == PTD_SCOPE_PROCESSES;
        copy.inherit = copy.inherit_thread || scope->kind == PTD_SCOPE_DESCENDANTS;

        fd = (int) syscall(SYS_perf_event_open, &copy, target, cpu, leader_fd, flags);
        fd = ptd_descriptor_admit(fd < 0 ? ptd_errno() : fd, PTD_FD_EVENT);
        return fd < 0 ? explain_open(attr, scope, tid, fd, err) : fd;
}

/* A cgroup's event that its CPU's going offline has detached can still be enabled. If it is closed like
 * that, earlier releases of Linux 6.1 keep a pointer to the cgroup after it is freed. */
void ptd_event_close(int fd) {
        ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
        close(fd);
}

int ptd_event_map(int fd, size_t size, int protection, off_t offset, void **ret, ptd_error *err) {
        void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, offset);

        if (memory != MAP_FAILED) {
                *ret = memory;
                return 0;
        }
        if (errno == EPERM)
                return ptd_error_set(
                        err, -EACCES,
                        "ptd may not lock another %s of memory; give it CAP_IPC_LOCK as ptd.service "
                        "does, or use a smaller --buffer-size",
                        ptd_format_size(size).text);
        return ptd_error_set(err, ptd_errno(),
                             "The kernel cannot make a ring of %s (%m); use a smaller --buffer-size",
                             ptd_format_size(size).text);
}

int ptd_clock_read(ptd_clock *ret, ptd_error *err) {
        struct perf_event_attr attr = ptd_dummy_attr(&(ptd_clock){ 0 });
        PTD_AUTO(ptd_closep) int fd = -1;
        const struct perf_event_mmap_page *page;
        void *memory;
        int r;

        attr.use_clockid = false;
        attr.clockid = 0;
        fd = ptd_event_open(&attr, &(ptd_scope){ .kind = PTD_SCOPE_THREADS }, 0, PTD_ANY_CPU, err);
        if (fd < 0)
                return fd;
        r = ptd_event_map(fd, PTD_PAGE_BYTES, PROT_READ, 0, &memory, err);
        if (r < 0)
                return r;

        /* The page of a disabled event is written once, by mmap(), so its sequence lock is not needed. */
        page = memory;
        *ret = (ptd_clock){ 0 };
        if (page->cap_user_time_zero)
                ret->conversion = (ptd_tsc_conversion){ page->time_mult, page->time_shift, page->time_zero };
        munmap(memory, PTD_PAGE_BYTES);
        return 0;
}

uint64_t ptd_clock_now(const ptd_clock *clock) {
        if (clock->conversion.mult == 0)
                return ptd_now_ns(CLOCK_MONOTONIC);
        _mm_lfence();
        return ptd_tsc_to_ns(&clock->conversion, __rdtsc());
}
