#include "tests/control/tracer.h"

#include <dirent.h>
#include <err.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "lib/base/macro.h"

static bool is_event_counter(pid_t tid, unsigned long long fd) {
        char path[64], target[64] = "";

        snprintf(path, sizeof(path), "/proc/%d/fd/%llu", tid, fd);
        return readlink(path, target, sizeof(target) - 1) > 0 &&
               (ptd_streq(target, "anon_inode:[eventfd]") || ptd_streq(target, "anon_inode:[timerfd]"));
}

/* Linux never refuses these when they are used rightly: they wait, give something back or tell a fact. */
static bool can_fail(pid_t tid, const struct user_regs_struct *registers) {
        static const unsigned long long infallible[] = {
                SYS_brk,
                SYS_clock_gettime,
                SYS_close,
                SYS_epoll_pwait2,
                SYS_epoll_wait,
                SYS_exit,
                SYS_futex,
                SYS_geteuid,
                SYS_getpid,
                SYS_gettid,
                SYS_madvise,
                SYS_munmap,
                SYS_restart_syscall,
                SYS_rseq,
                SYS_rt_sigaction,
                SYS_sched_getaffinity,
                SYS_sched_yield,
                SYS_rt_sigprocmask,
                SYS_set_robust_list,
                SYS_sigaltstack,
                SYS_timerfd_settime,
        };

        for (size_t i = 0; i < PTD_ELEMENTS(infallible); i++)
                if (registers->orig_rax == infallible[i])
                        return false;
#ifdef __SANITIZE_ADDRESS__
        /* ASan maps memory for itself, and aborts if it gets none. */
        if (registers->orig_rax == SYS_mmap && (registers->r10 & MAP_ANONYMOUS))
                return false;
#endif
        if (registers->orig_rax == SYS_read || registers->orig_rax == SYS_write)
                return !is_event_counter(tid, registers->rdi);
        return true;
}

static void seize_threads(pid_t target) {
        const struct dirent *entry;
        char path[64];
        DIR *tasks;

        snprintf(path, sizeof(path), "/proc/%d/task", target);
        tasks = opendir(path);
        if (!tasks)
                err(EXIT_FAILURE, "%s", path);

        while ((entry = readdir(tasks))) {
                pid_t tid = atoi(entry->d_name);

                if (tid > 0 &&
                    ptrace(PTRACE_SEIZE, tid, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE) == 0)
                        ptrace(PTRACE_INTERRUPT, tid, NULL, NULL);
                else if (tid == target)
                        err(EXIT_FAILURE, "Cannot trace the daemon");
        }
        closedir(tasks);
}

/* Returns whether it injected the fault. */
static bool on_system_call(pid_t tid, countdown *calls, bool kill_target) {
        struct __ptrace_syscall_info info;
        struct user_regs_struct registers;

        if (ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(info), &info) < 0 ||
            info.op != PTRACE_SYSCALL_INFO_ENTRY || ptrace(PTRACE_GETREGS, tid, NULL, &registers) < 0)
                return false;
        if (!can_fail(tid, &registers) || !countdown_tick(calls))
                return false;

        snprintf(calls->victim, sizeof(calls->victim), "system call %llu(%#llx, %#llx)", registers.orig_rax,
                 registers.rdi, registers.rsi);
        if (kill_target)
                return kill(tid, SIGKILL) == 0;

        /* The kernel skips call number -1, and leaves its result alone. */
        registers.orig_rax = -1;
        registers.rax = -ENOMEM;
        return ptrace(PTRACE_SETREGS, tid, NULL, &registers) == 0;
}

static void trace(countdown *calls, bool kill_target) {
        int status;
        pid_t tid;

        while ((tid = waitpid(-1, &status, __WALL)) > 0) {
                long signal_number = 0;

                if (!WIFSTOPPED(status))
                        continue;
                if (WSTOPSIG(status) == (SIGTRAP | 0x80)) {
                        if (on_system_call(tid, calls, kill_target))
                                return;
                } else if (status >> 16 == 0) {
                        signal_number = WSTOPSIG(status);
                }
                ptrace(PTRACE_SYSCALL, tid, NULL, signal_number);
        }
}

pid_t tracer_start(pid_t target, countdown *calls, bool kill_target) {
        int ready[2];
        pid_t tracer;
        char byte;

        if (pipe(ready) < 0 || (tracer = fork()) < 0)
                err(EXIT_FAILURE, "Cannot start the tracer");

        if (tracer == 0) {
                seize_threads(target);
                if (write(ready[1], "", 1) == 1)
                        trace(calls, kill_target);
                _exit(EXIT_SUCCESS);
        }

        close(ready[1]);
        if (read(ready[0], &byte, 1) != 1)
                exit(EXIT_FAILURE);
        close(ready[0]);
        return tracer;
}
