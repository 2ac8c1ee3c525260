#include "lib/control/program.h"

#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#include "lib/base/units.h"

int ptd_find_program(const char *name, char path[PATH_MAX]) {
        PTD_AUTO(ptd_freep) char *self = realpath("/proc/self/exe", NULL);
        bool daemon = ptd_streq(name, "ptd");
        const char *installed = daemon ? PTD_SBINDIR : PTD_BINDIR;
        const char *directory = self ? dirname(self) : installed;
        const char *const places[][2] = { { directory, "" },
                                          { directory, daemon ? "/../sbin" : "/../bin" },
                                          { installed, "" } };

        for (size_t i = 0; i < PTD_ELEMENTS(places); i++) {
                snprintf(path, PATH_MAX, "%s%s/%s", places[i][0], places[i][1], name);
                if (access(path, X_OK) == 0)
                        return 0;
        }
        return -ENOENT;
}

static int redirect(posix_spawn_file_actions_t *actions, int from_fd, int to_fd) {
        return from_fd < 0 ? posix_spawn_file_actions_addopen(actions, to_fd, "/dev/null", O_RDWR, 0)
                           : posix_spawn_file_actions_adddup2(actions, from_fd, to_fd);
}

/* The daemon blocks and ignores signals, which a child would inherit. */
static int spawn(const char *const argv[], const ptd_run_options *options, int output_fd, pid_t *ret) {
        posix_spawn_file_actions_t actions;
        posix_spawnattr_t attributes;
        sigset_t none, all;
        int code;

        sigemptyset(&none);
        sigfillset(&all);
        posix_spawn_file_actions_init(&actions);
        posix_spawnattr_init(&attributes);
        posix_spawnattr_setsigmask(&attributes, &none);
        posix_spawnattr_setsigdefault(&attributes, &all);
        posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

        code = redirect(&actions, options->input_fd, STDIN_FILENO)
                       ?: redirect(&actions, output_fd, STDOUT_FILENO);
        if (code == 0 && options->silent)
                code = redirect(&actions, -1, STDERR_FILENO);
        code = code ?: posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
        code = code
                       ?: posix_spawnp(ret, argv[0], &actions, &attributes, (char *const *) argv,
                                       options->environment ?: environ);

        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
        return -code;
}

static void offer_to_oom_killer(pid_t child) {
        PTD_AUTO(ptd_closep) int fd = -1;
        char path[64];

        snprintf(path, sizeof(path), "/proc/%d/oom_score_adj", child);
        fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd >= 0)
                dprintf(fd, "1000");
}

/* Until the output has ended and the child has too. */
static int collect(pid_t child, int output_fd, const ptd_run_options *options, FILE *output) {
        PTD_AUTO(ptd_closep) int child_fd = (int) syscall(SYS_pidfd_open, child, 0);
        struct pollfd fds[] = { { output_fd, POLLIN, 0 },
                                { child_fd, POLLIN, 0 },
                                { options->cancel_fd, POLLIN, 0 } };
        uint64_t end_ns = ptd_now_ns(CLOCK_MONOTONIC) + options->timeout_seconds * PTD_NS_PER_SEC;
        size_t total = 0;

        if (child_fd < 0)
                return ptd_errno();

        while (fds[0].fd >= 0 || fds[1].fd >= 0) {
                uint64_t now_ns = ptd_now_ns(CLOCK_MONOTONIC),
                         left_ms = (end_ns - PTD_MIN(now_ns, end_ns)) / PTD_NS_PER_MSEC;
                int ready = poll(fds, PTD_ELEMENTS(fds), options->timeout_seconds ? (int) left_ms : -1);
                char bytes[4096];
                ssize_t n;

                if (ready < 0 && errno == EINTR)
                        continue;
                if (ready <= 0 || fds[2].revents)
                        return ready < 0 ? ptd_errno() : ready == 0 ? -ETIMEDOUT : -ECANCELED;
                if (fds[1].revents)
                        fds[1].fd = -1;
                if (!fds[0].revents)
                        continue;

                n = read(output_fd, bytes, sizeof(bytes));
                if (n <= 0)
                        fds[0].fd = -1;
                else if ((total += n) > PTD_RUN_OUTPUT_LIMIT_BYTES)
                        return -EFBIG;
                else
                        fwrite(bytes, 1, n, output);
        }
        return 0;
}

static int run(const char *const argv[], const ptd_run_options *options, FILE *output) {
        PTD_AUTO(ptd_closep) int read_fd = -1;
        int ends[2], status = 0, r;
        pid_t child = 0;

        if (pipe2(ends, O_CLOEXEC) < 0)
                return ptd_errno();
        read_fd = ends[0];
        r = spawn(argv, options, ends[1], &child);
        close(ends[1]);
        if (r != 0)
                return r;

        if (options->expendable)
                offer_to_oom_killer(child);
        r = collect(child, read_fd, options, output);
        if (r < 0)
                kill(child, SIGKILL);
        if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
                return ptd_errno();
        return r ?: WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int ptd_run_program(const char *const argv[], const ptd_run_options *options, char **ret_output) {
        PTD_AUTO(ptd_freep) char *text = NULL;
        size_t size;
        FILE *output = open_memstream(&text, &size);
        int r;

        if (!output)
                return -ENOMEM;
        r = run(argv, options, output);
        if ((fclose(output) != 0 || !text) && r >= 0)
                return -ENOMEM;
        if (r >= 0)
                *ret_output = PTD_STEAL(text);
        return r;
}
