#include "ctl/record/private-daemon.h"

#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/control/paths.h"
#include "lib/control/program.h"

#define STARTUP_POLL_USEC 2000
#define STARTUP_POLLS 30000

/* In a session of its own, so that Ctrl-C ends the recorded command and not the recorder. */
static int spawn(char *const argv[], const char *log_path, pid_t *ret) {
        posix_spawn_file_actions_t actions;
        posix_spawnattr_t attributes;
        int code;

        posix_spawn_file_actions_init(&actions);
        posix_spawnattr_init(&attributes);
        code = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID)
                       ?: posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0)
                       ?: posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_path,
                                                           O_WRONLY | O_CREAT | O_APPEND, 0600)
                       ?: posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO)
                       /* No environment: NOTIFY_SOCKET and the like are meant for the caller. */
                       ?: posix_spawn(ret, argv[0], &actions, &attributes, argv, (char *const[]){ NULL });
        posix_spawnattr_destroy(&attributes);
        posix_spawn_file_actions_destroy(&actions);
        return -code;
}

static int explain_exit(const char *log_path, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *log = NULL;
        const char *last = "it gave no reason";
        char *rest, *line;

        if (ptd_read_file(AT_FDCWD, log_path, PTD_MIB, &log, NULL) >= 0)
                for (rest = log; (line = strsep(&rest, "\n"));)
                        if (*line)
                                last = ptd_skip_prefix(line, "ptd: ") ?: line;
        return ptd_error_set(err, -ECHILD, "No ptd is running, and a private one did not start: %s", last);
}

static int await_socket(ctl_private_daemon *daemon, const char *socket_path, const char *log_path,
                        ptd_client **ret, ptd_error *err) {
        for (int i = 0; i < STARTUP_POLLS; i++) {
                if (access(socket_path, F_OK) == 0)
                        return ptd_client_connect(socket_path, ret, err);
                if (waitpid(daemon->pid, NULL, WNOHANG) != 0) {
                        daemon->pid = 0;
                        return explain_exit(log_path, err);
                }
                usleep(STARTUP_POLL_USEC);
        }
        return ptd_error_set(err, -ETIMEDOUT, "A private ptd did not come up; try \"systemctl start ptd\"");
}

int ctl_private_daemon_start(ctl_private_daemon *daemon, ptd_client **ret, ptd_error *err) {
        char program[PATH_MAX], socket_path[PATH_MAX], store[PATH_MAX], log_path[PATH_MAX];
        char *const argv[] = { program,       "--config", "/dev/null",          "--socket", socket_path,
                               "--state-dir", store,      "--exit-with-parent", "--quiet",  NULL };
        int r;

        r = ptd_find_program("ptd", program);
        if (r < 0)
                return ptd_error_set(err, r, "No ptd is running, and there is no %s to start; install it",
                                     program);

        r = ptd_make_temporary_directory(&daemon->directory);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot make a directory for a private ptd: %m; set $TMPDIR");

        snprintf(socket_path, sizeof(socket_path), "%s/control", daemon->directory);
        snprintf(store, sizeof(store), "%s/store", daemon->directory);
        snprintf(log_path, sizeof(log_path), "%s/log", daemon->directory);
        r = spawn(argv, log_path, &daemon->pid);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot run %s: %m", program);

        return await_socket(daemon, socket_path, log_path, ret, err);
}

static bool has_bundle(const ctl_private_daemon *daemon) {
        char last[PATH_MAX];

        snprintf(last, sizeof(last), "%s/store/" PTD_STORE_LAST, daemon->directory);
        return access(last, F_OK) == 0;
}

void ctl_private_daemon_stop(ctl_private_daemon *daemon) {
        if (daemon->pid > 0) {
                kill(daemon->pid, SIGTERM);
                waitpid(daemon->pid, NULL, 0);
        }
        if (daemon->directory && daemon->keeps_bundle && has_bundle(daemon)) {
                ptd_cleanup_path_forget(daemon->directory);
                free(PTD_STEAL(daemon->directory));
        }
        ptd_remove_treep(&daemon->directory);
        *daemon = (ctl_private_daemon){ 0 };
}
