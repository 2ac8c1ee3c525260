#include "ctl/control/command.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "ctl/verb.h"

static volatile sig_atomic_t command_pid;

static void on_signal(int signal_number) {
        int saved = errno;

        /* The terminal sends SIGINT and SIGQUIT to the command itself. */
        if (command_pid > 0 && (signal_number == SIGTERM || signal_number == SIGHUP))
                kill(command_pid, signal_number);
        errno = saved;
}

static void outlive_signals(void) {
        static const int signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
        const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART };

        for (size_t i = 0; i < PTD_ELEMENTS(signals); i++)
                sigaction(signals[i], &action, NULL);
}

static void close_pair(int (*fds)[2]) {
        ptd_closep(&(*fds)[0]);
        ptd_closep(&(*fds)[1]);
}

/* Has the kernel send SIGSTOP to the child when the pipe's last writer goes, which is in its exec. So no
 * instruction of ptctl gets into the trace. Unlike ptrace, this leaves set-uid programs and debuggers
 * working. */
static int stop_at_exec(int read_fd, pid_t child) {
        if (fcntl(read_fd, F_SETOWN, child) < 0 || fcntl(read_fd, F_SETSIG, SIGSTOP) < 0 ||
            fcntl(read_fd, F_SETFL, O_ASYNC) < 0)
                return ptd_errno();
        return 0;
}

/* Waits for the parent's go-ahead, and tells it why if the exec fails. */
static _Noreturn void run_child(char **argv, int channel_fd) {
        int code;

        /* With --json, stdout holds nothing but ptctl's own answer. */
        if (ctl_common.json)
                dup2(STDERR_FILENO, STDOUT_FILENO);

        if (recv(channel_fd, &code, sizeof(code), 0) > 0) {
                execvp(argv[0], argv);
                code = -errno;
                send(channel_fd, &code, sizeof(code), MSG_NOSIGNAL);
        }
        _exit(EXIT_FAILURE);
}

static int await_exec(int channel_fd, pid_t child) {
        siginfo_t info;
        int code = 0;

        if (send(channel_fd, &code, sizeof(code), MSG_NOSIGNAL) < 0 ||
            waitid(P_PID, child, &info, WSTOPPED | WEXITED | WNOWAIT) < 0)
                return ptd_errno();

        if (recv(channel_fd, &code, sizeof(code), MSG_DONTWAIT) > 0)
                return code;
        return info.si_code == CLD_STOPPED ? 0 : -ESRCH;
}

int ctl_command_spawn(char **argv, pid_t *ret, ptd_error *err) {
        PTD_AUTO(close_pair) int trap[2] = { -1, -1 }, channel[2] = { -1, -1 };
        PTD_AUTO(ctl_command_abandon) pid_t child = 0;
        int r;

        /* An inherited SIG_IGN would have the kernel discard the child's status. */
        signal(SIGCHLD, SIG_DFL);
        if (pipe2(trap, O_CLOEXEC) < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
                return ptd_error_set(err, -errno, "Cannot run %s: %m", argv[0]);

        child = fork();
        if (child < 0)
                return ptd_error_set(err, -errno, "Cannot run %s: %m", argv[0]);
        if (child == 0) {
                close(channel[0]);
                run_child(argv, channel[1]);
        }

        command_pid = child;
        outlive_signals();
        ptd_closep(&trap[1]);
        r = stop_at_exec(trap[0], child);
        if (r >= 0)
                r = await_exec(channel[0], child);
        if (r == -ENOENT)
                return ptd_error_set(err, r, "There is no command %s; check its spelling and $PATH",
                                     argv[0]);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot run %s: %m", argv[0]);

        *ret = PTD_EXCHANGE(child, 0);
        return 0;
}

int ctl_command_finish(pid_t *child, ptd_error *err) {
        int status;

        if (kill(*child, SIGCONT) < 0 || waitpid(*child, &status, 0) < 0)
                return ptd_error_set(err, -errno, "Cannot wait for the command: %m");

        *child = command_pid = 0;
        return status;
}

void ctl_command_abandon(pid_t *child) {
        if (*child <= 0)
                return;

        command_pid = 0;
        kill(*child, SIGKILL);
        waitpid(PTD_EXCHANGE(*child, 0), NULL, 0);
}

int ctl_command_exit_status(int wait_status) {
        return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
