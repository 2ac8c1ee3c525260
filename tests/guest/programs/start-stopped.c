/* start-stopped COMMAND...: leaves COMMAND stopped before its first instruction, and prints its pid. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
        pid_t pid;

        if (argc < 2)
                errx(2, "Usage: start-stopped COMMAND...");

        pid = fork();
        if (pid == 0) {
                /* Whoever reads the pid waits for the end of standard output. */
                dup2(STDERR_FILENO, STDOUT_FILENO);
                ptrace(PTRACE_TRACEME, 0, 0, 0);
                execvp(argv[1], argv + 1);
                err(EXIT_FAILURE, "Cannot run %s", argv[1]);
        }

        if (waitpid(pid, NULL, 0) < 0 || kill(pid, SIGSTOP) < 0 || ptrace(PTRACE_DETACH, pid, 0, 0) < 0 ||
            waitpid(pid, NULL, WUNTRACED) < 0)
                err(EXIT_FAILURE, "Cannot stop %s", argv[1]);

        printf("%d\n", pid);
        return EXIT_SUCCESS;
}
