#include "daemon/recording/trigger-socket.h"

#include <sys/socket.h>

#include "daemon/base/timer.h"
#include "daemon/recording/trigger.h"
#include "lib/control/paths.h"

/* Anyone may send to the trigger socket, so this bounds the time that strangers can cost. */
#define MAX_MESSAGES_PER_SECOND 2000

/* The kernel vouches for the pid. The rest of the message is the sender's word. */
static void on_program_trigger(ptd_registry *registry, pid_t pid, char *message) {
        char *reason;
        long claimed_tid = strtol(message, &reason, 10);

        reason += *reason == ' ';
        reason[strnlen(reason, PTD_TRIGGER_REASON_LIMIT_BYTES)] = '\0';
        ptd_log(LOG_DEBUG, "Process %d calls ptd_trigger(): %s", pid, reason);

        PTD_FOREACH_RECORDING(recording, registry)
                ptd_trigger_fire_program(&registry->snapshots, recording, pid, claimed_tid, reason);
}

static int on_message(PTD_UNUSED sd_event_source *source, int fd, PTD_UNUSED uint32_t events,
                      void *userdata) {
        char text[32 + PTD_TRIGGER_REASON_LIMIT_BYTES];
        /* With room for the credentials alone, the kernel discards any descriptors that were sent along. */
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
        struct msghdr message = {
                .msg_iov = &(struct iovec){ .iov_base = text, .iov_len = sizeof(text) - 1 },
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = sizeof(control),
        };
        ssize_t size = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
        const struct cmsghdr *header = size < 0 ? NULL : CMSG_FIRSTHDR(&message);
        struct ucred sender;

        if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_CREDENTIALS)
                return 0;

        memcpy(&sender, CMSG_DATA(header), sizeof(sender));
        text[size] = '\0';
        if (sender.pid > 0)
                on_program_trigger(userdata, sender.pid, text);
        return 0;
}

int ptd_trigger_socket_serve(ptd_registry *registry, int fd, sd_event_source **ret) {
        int r;

        r = sd_event_add_io(registry->context.event, ret, fd, EPOLLIN, on_message, registry);
        if (r < 0) {
                close(fd);
                return r;
        }

        sd_event_source_set_io_fd_own(*ret, true);
        sd_event_source_set_priority(*ret, SD_EVENT_PRIORITY_IMPORTANT);
        return sd_event_source_set_ratelimit(*ret, PTD_USEC_PER_SEC / 100, MAX_MESSAGES_PER_SECOND / 100);
}
