/* This process becomes gdb, so that the terminal and the exit status are gdb's. A child is the server. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "ctl/debug/serve.h"
#include "lib/base/cleanup-paths.h"
#include "lib/base/text.h"

#define FD_PATH "/proc/self/fd/%d"

/* Without the pipes, gdb would list each binary as it reads it, and each signal. It keeps registers and the
 * stack in caches, which a monitor command can outdate. And "finish" would print an unknown result as 0. */
#define SCRIPT                                              \
        "set debuginfod enabled on\n"                       \
        "set print finish off\n"                            \
        "pipe handle all nopass | cat >/dev/null\n"         \
        "pipe target remote " FD_PATH " | cat >/dev/null\n" \
        "define hookpost-monitor\n"                         \
        "maintenance flush register-cache\n"                \
        "maintenance flush dcache\n"                        \
        "end\n"                                             \
        "define hook-quit\n"                                \
        "set confirm off\n"                                 \
        "end\n"                                             \
        "monitor values\n"                                  \
        "frame\n"

/* gdb connects only to a path. This one is removed at once, and can then be reached only through
 * *ret_path_fd. */
static int open_listener(int *ret_path_fd) {
        PTD_AUTO(ptd_remove_treep) char *directory = NULL;
        PTD_AUTO(ptd_closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), directory_fd = -1;
        struct sockaddr_un address = { .sun_family = AF_UNIX };
        int r = fd < 0 ? ptd_errno() : ptd_make_temporary_directory(&directory);

        if (r < 0)
                return r;
        directory_fd = open(directory, O_PATH | O_CLOEXEC);
        snprintf(address.sun_path, sizeof(address.sun_path), FD_PATH "/socket", directory_fd);
        if (bind(fd, (struct sockaddr *) &address, sizeof(address)) < 0 || listen(fd, 1) < 0 ||
            (*ret_path_fd = open(address.sun_path, O_PATH)) < 0)
                return ptd_errno();
        return PTD_STEAL_FD(fd);
}

static int serve(const char *operand, int listener, int ready_fd, ptd_error *err) {
        PTD_AUTO(ctl_gdb_server_clear) ctl_gdb_server server = { 0 };
        PTD_AUTO(ptd_fclosep) FILE *in = NULL, *out = NULL;
        int r, fd;

        /* Ctrl-C is for gdb. */
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        setsid();
        r = ctl_gdb_server_open(&server, operand, err);
        if (r < 0)
                return r;

        if (write(ready_fd, "", 1) < 0 || (fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) < 0 ||
            !(in = fdopen(fd, "r")) || !(out = fdopen(dup(fd), "w")))
                return ptd_error_set(err, ptd_errno(), "Cannot take gdb's connection: %m");
        return ptd_gdb_serve(&server.target, server.thread, in, out, err);
}

static int become_gdb(int path_fd, char **extra, ptd_error *err) {
        PTD_AUTO(ptd_closep) int script_fd = memfd_create("ptctl.gdb", 0);
        PTD_AUTO(ptd_freep) char *script = ptd_format(FD_PATH, script_fd);
        PTD_AUTO(ptd_freep) char **arguments = NULL;
        char *first[] = { "gdb", "--quiet", "--command", script };
        size_t n_extra = 0;

        while (extra[n_extra])
                n_extra++;
        arguments = calloc(PTD_ELEMENTS(first) + n_extra + 1, sizeof(*arguments));
        if (!arguments || !script)
                return ptd_error_oom(err);
        memcpy(mempcpy(arguments, first, sizeof(first)), extra, n_extra * sizeof(*extra));

        if (script_fd >= 0 && dprintf(script_fd, SCRIPT, path_fd) > 0)
                execvp(arguments[0], arguments);
        return ptd_error_set(err, ptd_errno(), "Cannot run gdb: %m; install the package gdb");
}

static int run(char **operands, ptd_error *err) {
        PTD_AUTO(ptd_closep)
        int path_fd = -1, listener = open_listener(&path_fd), ready_fd = -1, wait_fd = -1;
        int ends[2], status;
        pid_t server;
        char byte;

        if (listener < 0)
                return ptd_error_set(err, listener, "Cannot make a socket for gdb in $TMPDIR: %m");
        if (pipe2(ends, O_CLOEXEC) < 0 || (server = fork()) < 0)
                return ptd_error_set(err, ptd_errno(), "Cannot start the server for gdb: %m");
        wait_fd = ends[0];
        ready_fd = ends[1];
        if (server == 0)
                return serve(operands[0], listener, ready_fd, err);

        ptd_closep(&ready_fd);
        if (read(wait_fd, &byte, 1) == 1)
                return become_gdb(path_fd, operands + 1, err);
        /* The server has said what is wrong. */
        return waitpid(server, &status, 0) > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

CTL_VERB(debug) = {
        .name = "debug",
        .group = CTL_GROUP_READ,
        .rank = 50,
        .operands = "BUNDLE [-- GDB-ARGUMENTS...]",
        .summary = "Start gdb at the event, to step backwards and forwards",
        .description =
                "Breakpoints, step, next, finish, continue and their reverse- forms work on the recorded "
                "history. With a core dump, so do print and watch. --tid chooses the process, and the thread "
                "that gdb starts in.",
        .example = "ptctl debug last",
        .options = ctl_server_options,
        .min_operands = 1,
        .max_operands = INT32_MAX,
        .run = run,
};
