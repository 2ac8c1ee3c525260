#include "daemon/capture/state/live-thread.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "daemon/capture/host/system.h"
#include "lib/base/text.h"
#include "lib/format/perf-record.h"

#define SLEEPER_STACK_BYTES (128 * PTD_KIB)
/* The ring holds one sample, and the kernel drops the later ones. */
#define PROBE_RING_BYTES (64 * PTD_KIB)
#define PROBE_STACK_BYTES (60 * PTD_KIB)
#define PROBE_PERIOD_NS (200 * PTD_NS_PER_USEC)

/* How much could be read. */
static size_t read_memory(pid_t tid, uint64_t address, void *to, size_t size) {
        /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
        struct iovec local = { to, size }, remote = { (void *) address, size };
        ssize_t count = process_vm_readv(tid, &local, 1, &remote, 1, 0);

        return count < 0 ? 0 : count;
}

static bool waits_on_descriptor(int64_t syscall) {
        static const int calls[] = {
                SYS_read,    SYS_write,    SYS_pread64,  SYS_pwrite64,   SYS_readv,       SYS_writev,
                SYS_connect, SYS_accept,   SYS_accept4,  SYS_sendto,     SYS_recvfrom,    SYS_sendmsg,
                SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg, SYS_sendfile,   SYS_fsync,       SYS_fdatasync,
                SYS_flock,   SYS_fcntl,    SYS_ioctl,    SYS_epoll_wait, SYS_epoll_pwait,
        };

        PTD_FOREACH(call, calls, PTD_ELEMENTS(calls))
                if (*call == syscall)
                        return true;
        return false;
}

static int read_wait(ptd_raw_state *state, int64_t syscall, const uint64_t arguments[PTD_WAIT_ARGUMENTS]) {
        uint32_t lock[PTD_LOCK_WORDS] = { 0 };
        char path[64], file[PATH_MAX] = "";

        if (syscall == SYS_futex)
                read_memory(state->tid, arguments[0], lock, sizeof(lock));
        ptd_raw_state_set_wait(state, syscall, arguments, lock);

        snprintf(path, sizeof(path), "/proc/%d/task/%d/fd/%d", state->pid, state->tid, (int) arguments[0]);
        if (!waits_on_descriptor(syscall) || readlink(path, file, sizeof(file) - 1) < 0)
                return 0;
        return ptd_set_string(&state->waits_on, file);
}

static int read_stack(ptd_raw_state *state, uint64_t sp) {
        PTD_AUTO(ptd_freep) void *bytes = malloc(SLEEPER_STACK_BYTES);

        if (!bytes)
                return -ENOMEM;
        state->stacks[0].start = sp;
        state->stacks[0].end = sp + read_memory(state->tid, sp, bytes, SLEEPER_STACK_BYTES);
        return ptd_raw_state_add_memory(state, sp, bytes, state->stacks[0].end - sp);
}

/* The file has "running"; or the call's number and six arguments, or -1 alone, and then the stack pointer
 * and the address. */
static int read_position(ptd_raw_state *state, char *line) {
        uint64_t numbers[9];
        size_t count = 0;
        int r = 0;

        for (char *end; count < PTD_ELEMENTS(numbers); line = end, count++) {
                numbers[count] = strtoull(line, &end, 0);
                if (end == line)
                        break;
        }
        if (count < 3)
                return -EBUSY;
        /* A thread that is exiting, or one of the kernel's. */
        if (numbers[count - 1] == 0)
                return -ESRCH;

        state->blocked = true;
        ptd_registers_set(&state->registers, PTD_REGISTER_SP, numbers[count - 2]);
        ptd_registers_set(&state->registers, PTD_REGISTER_IP, numbers[count - 1]);
        if (count == PTD_ELEMENTS(numbers))
                r = read_wait(state, (int64_t) numbers[0], numbers + 1);
        return r < 0 ? r : read_stack(state, numbers[count - 2]);
}

/* A frozen thread seems to sleep in its system call, but has left that for the kernel's signal code, into
 * which the freezer's function may be inlined. */
static bool is_frozen(pid_t pid, pid_t tid) {
        PTD_AUTO(ptd_freep) char *function = NULL;
        char path[64];

        snprintf(path, sizeof(path), "/proc/%d/task/%d/wchan", pid, tid);
        return ptd_read_line(AT_FDCWD, path, &function) >= 0 &&
               (ptd_skip_prefix(function, "do_freezer_trap") || ptd_streq(function, "get_signal"));
}

static bool is_stopped(pid_t pid, pid_t tid) {
        int letter = ptd_thread_state(pid, tid, (char[16]){ 0 });

        return letter == 'T' || letter == 't' || (letter == 'S' && is_frozen(pid, tid));
}

int ptd_read_sleeping_thread(const ptd_clock *clock, ptd_raw_state *state) {
        PTD_AUTO(ptd_raw_state_clear) ptd_raw_state found = { .pid = state->pid, .tid = state->tid };
        PTD_AUTO(ptd_freep) char *before = NULL, *after = NULL;
        char path[64];
        int r;

        snprintf(path, sizeof(path), "/proc/%d/task/%d/syscall", state->pid, state->tid);
        found.time_ns = ptd_clock_now(clock);
        r = ptd_read_line(AT_FDCWD, path, &before);
        if (r >= 0)
                r = read_position(&found, before);
        found.stopped = r >= 0 && is_stopped(state->pid, state->tid);
        /* The stack is worth nothing if the thread has moved while it was read. */
        if (r >= 0)
                r = ptd_read_line(AT_FDCWD, path, &after);
        if (r < 0 || !ptd_streq(before, after))
                return r < 0 ? r : -EBUSY;

        *state = PTD_EXCHANGE(found, (ptd_raw_state){ 0 });
        return 0;
}

int ptd_thread_probe_open(ptd_thread_probe *probe, const ptd_clock *clock, pid_t tid) {
        static const ptd_scope scope = { .kind = PTD_SCOPE_THREADS };
        struct perf_event_attr attr = ptd_event_attr(clock, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK);
        PTD_AUTO(ptd_closep) int fd = -1;
        void *memory;
        int r;

        attr.sample_period = PROBE_PERIOD_NS;
        attr.wakeup_events = 1;
        ptd_raw_state_request(&attr, PROBE_STACK_BYTES);
        /* A thread may spend all its time in the kernel, where only a privileged daemon can catch it. */
        attr.exclude_kernel = false;
        fd = ptd_event_open(&attr, &scope, tid, PTD_ANY_CPU, NULL);
        attr.exclude_kernel = true;
        if (fd == -EACCES)
                fd = ptd_event_open(&attr, &scope, tid, PTD_ANY_CPU, NULL);
        if (fd < 0)
                return fd;

        r = ptd_event_map(fd, PTD_PAGE_BYTES + PROBE_RING_BYTES, PROT_READ | PROT_WRITE, 0, &memory, NULL);
        if (r < 0)
                return r;
        *probe = (ptd_thread_probe){ .fd = PTD_STEAL_FD(fd), .ring = memory };
        ioctl(probe->fd, PERF_EVENT_IOC_ENABLE, 0);
        return 0;
}

int ptd_thread_probe_read(const ptd_thread_probe *probe, ptd_raw_state *state) {
        uint64_t head = __atomic_load_n(&probe->ring->data_head, __ATOMIC_ACQUIRE);
        const uint8_t *data = (const uint8_t *) probe->ring + PTD_PAGE_BYTES;
        const struct perf_event_header *record;

        for (uint64_t offset = 0; offset < head; offset += record->size) {
                const ptd_perf_sample_id *id;

                record = (const void *) (data + offset);
                id = ptd_perf_body(record, sizeof(*id));
                if (record->type != PERF_RECORD_SAMPLE || !id)
                        continue;
                state->time_ns = id->time_ns;
                return ptd_raw_state_parse(state, id + 1, record->size - sizeof(*record) - sizeof(*id));
        }
        return -EBUSY;
}

void ptd_thread_probe_close(ptd_thread_probe *probe) {
        if (!probe->ring)
                return;
        munmap(PTD_STEAL(probe->ring), PTD_PAGE_BYTES + PROBE_RING_BYTES);
        ptd_event_close(probe->fd);
}
