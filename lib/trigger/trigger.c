#include <ptd/trigger.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/macro.h"
#include "lib/control/paths.h"

static int trigger_address(struct sockaddr_un *ret) {
        const char *path = secure_getenv("PTD_SOCKET");

        if (!path || !*path)
                path = PTD_DEFAULT_SOCKET;
        if (strlen(path) + sizeof(PTD_TRIGGER_SOCKET_SUFFIX) > sizeof(ret->sun_path))
                return -ENAMETOOLONG;

        *ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
        stpcpy(stpcpy(ret->sun_path, path), PTD_TRIGGER_SOCKET_SUFFIX);
        return 0;
}

/* Writes the thread's id and a space before end. snprintf() is not safe in a signal handler. */
static struct iovec format_tid(char *end) {
        char *start = end;

        *--start = ' ';
        for (pid_t tid = gettid(); tid > 0; tid /= 10)
                *--start = (char) ('0' + tid % 10);
        return (struct iovec){ start, end - start };
}

static int send_trigger(const char *reason) {
        PTD_AUTO(ptd_closep) int fd = -1;
        struct sockaddr_un address;
        char tid[16];
        struct iovec parts[] = {
                format_tid(tid + sizeof(tid)),
                { (void *) reason, strnlen(reason, PTD_TRIGGER_REASON_LIMIT_BYTES) },
        };
        const struct msghdr message = {
                .msg_name = &address,
                .msg_namelen = sizeof(address),
                .msg_iov = parts,
                .msg_iovlen = PTD_ELEMENTS(parts),
        };
        int r;

        r = trigger_address(&address);
        if (r < 0)
                return r;

        fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
        if (fd < 0 || sendmsg(fd, &message, MSG_NOSIGNAL) < 0)
                return ptd_errno();
        return 0;
}

int ptd_trigger(const char *reason) {
        int saved = errno;
        int r = send_trigger(reason ?: "");

        errno = saved;
        return r;
}
