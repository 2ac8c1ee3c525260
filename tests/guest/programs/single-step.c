/*
 * single-step [--from-stop] PREFIX COMMAND...: logs the address of each instruction that COMMAND completes,
 * in the format of "ptctl decode --raw". It knows nothing of PT, so it is the tests' truth.
 *
 * The first task goes to PREFIX.0, and the tasks that it starts to PREFIX.1 and so on. With --from-stop,
 * COMMAND runs at full speed until it stops itself with SIGSTOP.
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
        MAX_TASKS = 16
};

struct task {
        pid_t tid;
        FILE *log;
        unsigned long running; /* The instruction being stepped. */
};

static struct task tasks[MAX_TASKS];
static size_t n_tasks;
static const char *prefix;

static struct task *find_task(pid_t tid) {
        char path[4096];

        for (size_t i = 0; i < n_tasks; i++)
                if (tasks[i].tid == tid)
                        return &tasks[i];

        if (n_tasks == MAX_TASKS)
                errx(EXIT_FAILURE, "More than %d tasks", MAX_TASKS);
        snprintf(path, sizeof(path), "%s.%zu", prefix, n_tasks);
        tasks[n_tasks] = (struct task){ .tid = tid, .log = fopen(path, "we") };
        if (!tasks[n_tasks].log)
                err(EXIT_FAILURE, "Cannot create %s", path);
        return &tasks[n_tasks++];
}

static void log_running(const struct task *task) {
        fprintf(task->log, "0x%016lx\n", task->running);
}

static unsigned long instruction_pointer(pid_t tid) {
        return (unsigned long) ptrace(PTRACE_PEEKUSER, tid, __builtin_offsetof(struct user, regs.rip), 0);
}

/* Entering a signal handler also reports SIGTRAP, with another code. */
static bool completed_a_step(pid_t tid) {
        siginfo_t info;

        if (ptrace(PTRACE_GETSIGINFO, tid, 0, &info) < 0)
                err(EXIT_FAILURE, "Cannot ask why %d stopped", tid);
        return info.si_code == TRAP_TRACE || info.si_code == TRAP_BRKPT;
}

/* New tasks first stop in any order, but their parent reports them in the order in which it started them. */
static void number_new_task(pid_t parent) {
        unsigned long tid;

        if (ptrace(PTRACE_GETEVENTMSG, parent, 0, &tid) < 0)
                err(EXIT_FAILURE, "Cannot ask which task %d started", parent);
        find_task((pid_t) tid);
}

static void step(struct task *task, int status) {
        int event = status >> 16;
        bool inside_system_call = event != 0;
        long signal = WSTOPSIG(status);

        if (event == PTRACE_EVENT_CLONE || event == PTRACE_EVENT_FORK)
                number_new_task(task->tid);

        if (!inside_system_call) {
                unsigned long next = instruction_pointer(task->tid);

                /* A string instruction with a REP prefix traps once per element, but counts once. */
                if (signal == SIGTRAP && next != task->running && completed_a_step(task->tid))
                        log_running(task);
                task->running = next;
        }

        if (signal == SIGTRAP || signal == SIGSTOP)
                signal = 0;
        ptrace(PTRACE_SINGLESTEP, task->tid, 0, signal);
}

static pid_t start(char **command, bool from_stop) {
        const long options =
                PTRACE_O_EXITKILL | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK;
        pid_t pid = fork();
        int status;

        if (pid == 0) {
                ptrace(PTRACE_TRACEME, 0, 0, 0);
                execvp(command[0], command);
                err(EXIT_FAILURE, "Cannot run %s", command[0]);
        }

        if (waitpid(pid, &status, 0) < 0 || ptrace(PTRACE_SETOPTIONS, pid, 0, options) < 0)
                err(EXIT_FAILURE, "Cannot trace %s", command[0]);
        while (from_stop && WSTOPSIG(status) != SIGSTOP)
                if (ptrace(PTRACE_CONT, pid, 0, 0) < 0 || waitpid(pid, &status, 0) < 0)
                        err(EXIT_FAILURE, "Cannot run %s up to its stop", command[0]);
        return pid;
}

int main(int argc, char **argv) {
        bool from_stop = argc > 1 && strcmp(argv[1], "--from-stop") == 0;
        char **arguments = argv + 1 + from_stop;
        int status;

        if (argc < 3 + from_stop)
                errx(2, "Usage: single-step [--from-stop] PREFIX COMMAND...");
        prefix = arguments[0];

        step(find_task(start(arguments + 1, from_stop)), W_STOPCODE(SIGSTOP));
        for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;) {
                if (WIFSTOPPED(status))
                        step(find_task(tid), status);
                else if (WIFEXITED(status))
                        log_running(find_task(tid));
        }
        return EXIT_SUCCESS;
}
