#include "ctl/sandbox/broker.h"

#include <elf.h>
#include <libgen.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "lib/base/array.h"
#include "lib/base/cleanup-paths.h"
#include "lib/base/file.h"
#include "lib/base/stage.h"
#include "lib/base/text.h"
#include "lib/symbols/debug-file.h"
#include "lib/symbols/source-file.h"

typedef union passed_fd {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
} passed_fd;

int ctl_broker_send(int socket_fd, const ctl_broker_message *message, int fd) {
        passed_fd passed = { .header = { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
        struct iovec part = { (void *) message, sizeof(*message) };
        const struct msghdr whole = {
                .msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = fd >= 0 ? &passed : NULL,
                .msg_controllen = fd >= 0 ? sizeof(passed) : 0,
        };

        memcpy(CMSG_DATA(&passed.header), &fd, sizeof(fd));
        return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &whole, MSG_NOSIGNAL)) < 0 ? ptd_errno() : 0;
}

int ctl_broker_receive(int socket_fd, ctl_broker_message *ret, int *ret_fd) {
        struct iovec part = { ret, sizeof(*ret) };
        passed_fd passed = { 0 };
        struct msghdr whole = {
                .msg_iov = &part, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof(passed)
        };

        if (TEMP_FAILURE_RETRY(recvmsg(socket_fd, &whole, MSG_CMSG_CLOEXEC)) != sizeof(*ret))
                return -EPIPE;
        ret->text[sizeof(ret->text) - 1] = '\0';
        *ret_fd = -1;
        if (passed.header.cmsg_type == SCM_RIGHTS)
                memcpy(ret_fd, CMSG_DATA(&passed.header), sizeof(*ret_fd));
        return 0;
}

int ctl_spawn_pager(const char *command, pid_t *ret_pid) {
        char *const arguments[] = { "sh", "-c", (char *) command, NULL };
        posix_spawn_file_actions_t actions;
        int ends[2], code;

        if (pipe2(ends, O_CLOEXEC) < 0)
                return ptd_errno();
        /* Quit if one screen is enough, pass colour on, do not fold lines, quit on Ctrl-C, leave the text.
         */
        setenv("LESS", "FRSKX", false);
        posix_spawn_file_actions_init(&actions);
        code = posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO)
                       ?: posix_spawn(ret_pid, "/bin/sh", &actions, NULL, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
        close(ends[0]);
        if (code != 0)
                close(ends[1]);
        return code != 0 ? -code : ends[1];
}

int ctl_open_output(const char *path) {
        int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

        return fd < 0 ? ptd_errno() : fd;
}

/* A core dump is an ELF file too, and full of secrets. dwz makes its shared files relocatable ones. */
static bool is_binary(int fd) {
        Elf32_Ehdr header;

        return pread(fd, &header, sizeof(header), 0) == sizeof(header) &&
               memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
               (header.e_type == ET_EXEC || header.e_type == ET_DYN || header.e_type == ET_REL);
}

static int open_for_reading(const ctl_broker_rules *rules, const char *path) {
        PTD_AUTO(ptd_freep) char *real = realpath(path, NULL);
        PTD_AUTO(ptd_closep) int fd = real ? ptd_open_regular(AT_FDCWD, real, NULL) : ptd_errno();

        if (fd >= 0 && !is_binary(fd) && !(rules->sources && ptd_is_source_name(real)))
                return -EACCES;
        return PTD_STEAL_FD(fd);
}

static int download(ctl_broker_message *message) {
        PTD_AUTO(ptd_freep) char *path = NULL;

        if (!message->text[strspn(message->text, "0123456789abcdef")])
                path = ptd_debuginfod_find(message->text);
        snprintf(message->text, sizeof(message->text), "%s", path ?: "");
        return path ? 0 : -ENOENT;
}

static int publish(const ctl_broker_output *output, const ctl_broker_message *message) {
        PTD_AUTO(ptd_closep) int fd = output->scratch ? open(output->scratch, O_PATH | O_CLOEXEC) : -1;

        if (fd < 0 || !ptd_skip_prefix(message->text, PTD_STAGE_PREFIX) || strchr(message->text, '/'))
                return -EINVAL;
        return ptd_stage_publish(fd, message->text, output->path, message->replace);
}

/* Returns a descriptor to pass, or -1. */
static int answer(const ctl_broker_rules *rules, ctl_broker_message *message, pid_t *pager) {
        const ctl_broker_output *output =
                message->output < rules->n_outputs ? rules->outputs + message->output : NULL;
        int fd = -EINVAL;

        switch (message->kind) {
        case CTL_REQUEST_READ:
                fd = open_for_reading(rules, message->text);
                break;
        case CTL_REQUEST_PAGE:
                if (rules->pager && *pager == 0)
                        fd = ctl_spawn_pager(rules->pager, pager);
                break;
        case CTL_REQUEST_OPEN:
                if (output)
                        fd = ctl_open_output(output->path);
                break;
        case CTL_REQUEST_DOWNLOAD:
                message->result = download(message);
                return -1;
        case CTL_REQUEST_PUBLISH:
                message->result = output ? publish(output, message) : -EINVAL;
                return -1;
        }
        message->result = PTD_MIN(fd, 0);
        return PTD_MAX(fd, -1);
}

/* Landlock could only allow writing to the whole of an output's directory, which is often the user's home.
 */
static int make_scratch(ctl_broker_output *output) {
        PTD_AUTO(ptd_freep) char *copy = strdup(output->path);
        PTD_AUTO(ptd_freep) char *path = NULL;
        struct stat st;

        if (!copy)
                return -ENOMEM;
        /* A device, a link or a directory is never replaced. */
        if (lstat(output->path, &st) == 0 && !S_ISREG(st.st_mode))
                return -EEXIST;
        path = ptd_format("%s/" PTD_STAGE_PREFIX "XXXXXX", dirname(copy));
        if (!path || !mkdtemp(path))
                return ptd_errno();
        output->scratch = PTD_STEAL(path);
        return 0;
}

static void tell_directory(int socket_fd, int result, const char *path) {
        ctl_broker_message message = { .result = result };

        snprintf(message.text, sizeof(message.text), "%s", path ?: "");
        ctl_broker_send(socket_fd, &message, -1);
}

/* If ptctl made them, it could be killed before anyone is there to remove them. */
static void make_directories(ctl_broker_rules *rules, int socket_fd) {
        int r;

        PTD_FOREACH(output, rules->outputs, rules->n_outputs) {
                r = make_scratch(output);
                tell_directory(socket_fd, r, output->scratch);
        }
        r = ptd_make_temporary_directory(&rules->temporary);
        tell_directory(socket_fd, r, rules->temporary);
}

static void clean_up(const ctl_broker_rules *rules) {
        PTD_FOREACH(output, rules->outputs, rules->n_outputs)
                if (output->scratch)
                        ptd_remove_tree(AT_FDCWD, output->scratch);
        if (rules->temporary)
                ptd_remove_tree(AT_FDCWD, rules->temporary);
}

static volatile sig_atomic_t answering;
static sem_t given_up;

/* A signal handler could not do this, since it allocates. */
static void *clean_up_when_given_up(void *rules) {
        TEMP_FAILURE_RETRY(sem_wait(&given_up));
        clean_up(rules);
        _exit(EXIT_FAILURE);
}

/* What ends ptctl reaches the broker too, which has to outlast it. But an answer may take for ever, as when
 * a server is silent or nobody reads a FIFO. */
static void on_fatal_signal(PTD_UNUSED int signal_number) {
        if (answering)
                sem_post(&given_up); /* NOLINT(bugprone-signal-handler): POSIX allows it. */
}

void ctl_broker_serve(ctl_broker_rules *rules, int socket_fd) {
        static const int fatal[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
        ctl_broker_message message;
        pthread_t cleaner;
        bool can_clean_up;
        pid_t pager = 0;
        int fd;

        sem_init(&given_up, 0, 0);
        can_clean_up = pthread_create(&cleaner, NULL, clean_up_when_given_up, rules) == 0;
        PTD_FOREACH(number, fatal, can_clean_up ? PTD_ELEMENTS(fatal) : 0)
                if (signal(*number, on_fatal_signal) == SIG_IGN)
                        signal(*number, SIG_IGN);

        make_directories(rules, socket_fd);
        while (ctl_broker_receive(socket_fd, &message, &fd) == 0) {
                ptd_closep(&fd);
                answering = true;
                fd = answer(rules, &message, &pager);
                answering = false;
                ctl_broker_send(socket_fd, &message, fd);
                ptd_closep(&fd);
        }

        clean_up(rules);
        close(socket_fd);
        if (pager > 0)
                TEMP_FAILURE_RETRY(waitpid(pager, NULL, 0));
        _exit(EXIT_SUCCESS);
}
