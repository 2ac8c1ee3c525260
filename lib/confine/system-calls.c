#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "lib/base/array.h"
#include "lib/confine/confine.h"

/* glibc 2.42 reads a terminal's settings with this. Its struct clashes with <termios.h>. */
#define IOCTL_TCGETS2 0x802c542a

/* clang-format off */
static const int allowed[] = {
        /* Open descriptors. */
        SCMP_SYS(read), SCMP_SYS(write), SCMP_SYS(readv), SCMP_SYS(writev), SCMP_SYS(pread64),
        SCMP_SYS(pwrite64), SCMP_SYS(lseek), SCMP_SYS(close), SCMP_SYS(dup), SCMP_SYS(dup2), SCMP_SYS(dup3),
        SCMP_SYS(fsync), SCMP_SYS(fdatasync), SCMP_SYS(ftruncate), SCMP_SYS(fadvise64), SCMP_SYS(getdents64),
        SCMP_SYS(sync_file_range),
        SCMP_SYS(poll), SCMP_SYS(ppoll), SCMP_SYS(accept4), SCMP_SYS(sendto), SCMP_SYS(recvfrom),
        SCMP_SYS(sendmsg), SCMP_SYS(recvmsg), SCMP_SYS(shutdown),
        /* Paths. Landlock guards those calls that change something. */
        SCMP_SYS(stat), SCMP_SYS(lstat), SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(statx),
        SCMP_SYS(access), SCMP_SYS(faccessat), SCMP_SYS(readlink), SCMP_SYS(readlinkat), SCMP_SYS(getcwd),
        SCMP_SYS(mkdir), SCMP_SYS(mkdirat), SCMP_SYS(unlink), SCMP_SYS(unlinkat), SCMP_SYS(linkat),
        SCMP_SYS(renameat), SCMP_SYS(renameat2),
        /* Memory and threads. */
        SCMP_SYS(brk), SCMP_SYS(mmap), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(mprotect),
        SCMP_SYS(madvise), SCMP_SYS(memfd_create), SCMP_SYS(futex), SCMP_SYS(set_robust_list), SCMP_SYS(rseq),
        SCMP_SYS(sched_yield), SCMP_SYS(sched_getaffinity), SCMP_SYS(exit), SCMP_SYS(exit_group),
        SCMP_SYS(wait4),
        /* Signals and time. */
        SCMP_SYS(rt_sigaction), SCMP_SYS(rt_sigprocmask), SCMP_SYS(rt_sigreturn), SCMP_SYS(restart_syscall),
        SCMP_SYS(clock_gettime), SCMP_SYS(gettimeofday), SCMP_SYS(clock_nanosleep), SCMP_SYS(nanosleep),
        /* Questions about itself. */
        SCMP_SYS(getpid), SCMP_SYS(gettid), SCMP_SYS(getuid), SCMP_SYS(geteuid), SCMP_SYS(getgid),
        SCMP_SYS(getegid), SCMP_SYS(getrandom), SCMP_SYS(getrusage), SCMP_SYS(sysinfo), SCMP_SYS(uname),
        /* Narrowing its rights further, with Landlock. Older versions of libseccomp lack the names. */
        444, 445, 446,
};
/* clang-format on */

typedef struct conditional_call {
        int number;
        struct scmp_arg_cmp condition;
} conditional_call;

#define WHERE(argument, mask, value) \
        { (argument), SCMP_CMP_MASKED_EQ, (mask), (value) }
#define WHERE_EQUAL(argument, value) WHERE(argument, UINT32_MAX, value)

static int add_rules(scmp_filter_ctx filter) {
        const conditional_call conditional[] = {
                /* Before its third version, Landlock lets a file that may only be read be truncated. */
                { SCMP_SYS(openat), WHERE(2, O_TRUNC, 0) },
                { SCMP_SYS(openat), WHERE(2, O_ACCMODE, O_WRONLY) },
                /* glibc falls back to this from clone3(), whose flags a filter cannot see. */
                { SCMP_SYS(clone), WHERE(0, CLONE_THREAD, CLONE_THREAD) },
                { SCMP_SYS(tgkill), WHERE_EQUAL(0, getpid()) },
                /* TIOCSTI would type into the user's shell, and F_SETOWN would signal any process. */
                { SCMP_SYS(ioctl), WHERE_EQUAL(1, TCGETS) },
                { SCMP_SYS(ioctl), WHERE_EQUAL(1, IOCTL_TCGETS2) },
                { SCMP_SYS(ioctl), WHERE_EQUAL(1, TIOCGWINSZ) },
                { SCMP_SYS(fcntl), WHERE_EQUAL(1, F_GETFD) },
                { SCMP_SYS(fcntl), WHERE_EQUAL(1, F_SETFD) },
                { SCMP_SYS(fcntl), WHERE_EQUAL(1, F_GETFL) },
                { SCMP_SYS(fcntl), WHERE_EQUAL(1, F_DUPFD_CLOEXEC) },
                { SCMP_SYS(prctl), WHERE_EQUAL(0, PR_SET_NO_NEW_PRIVS) },
                { SCMP_SYS(prctl), WHERE_EQUAL(0, PR_SET_NAME) },
                { SCMP_SYS(prlimit64), WHERE_EQUAL(0, 0) },
        };
        int r = 0;

        PTD_FOREACH(number, allowed, PTD_ELEMENTS(allowed))
                r = r ?: seccomp_rule_add(filter, SCMP_ACT_ALLOW, *number, 0);
        PTD_FOREACH(call, conditional, PTD_ELEMENTS(conditional))
                r = r ?: seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, call->number, 1, &call->condition);
        return r;
}

int ptd_confine_system_calls(ptd_error *err) {
        scmp_filter_ctx filter;
        int r;

#ifdef __SANITIZE_ADDRESS__
        /* LeakSanitizer traces the process as it ends. */
        return 0;
#endif
        /* Unlike EPERM, ENOSYS makes the C library try the older call that a newer one replaces. */
        filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
        if (!filter)
                return ptd_error_oom(err);
        r = add_rules(filter) ?: seccomp_load(filter);
        seccomp_release(filter);

        /* That is libseccomp's word for a kernel that refuses. */
        if (r == -ECANCELED)
                return 0;
        return r < 0 ? ptd_error_set(err, r, "Cannot confine the process with seccomp: %m") : 1;
}
