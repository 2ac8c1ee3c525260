#include "daemon/varlink/sockets.h"

#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/control/framing.h"
#include "lib/control/paths.h"

#define SOCKET_FLAGS (SOCK_CLOEXEC | SOCK_NONBLOCK)

static bool is_in_use(const struct sockaddr_un *address, int type) {
        PTD_AUTO(ptd_closep) int fd = socket(AF_UNIX, type | SOCKET_FLAGS, 0);

        return connect(fd, (const struct sockaddr *) address, sizeof(*address)) == 0 ||
               errno != ECONNREFUSED;
}

/* A daemon that was killed leaves its sockets behind. Nothing else at the path is ever removed. */
static int remove_stale(const char *path, int type, ptd_error *err) {
        struct sockaddr_un address;
        struct stat st;
        int r;

        r = ptd_socket_address(path, &address);
        if (r < 0)
                return ptd_error_set(err, r, "Cannot use '%s' as a socket: %m; choose another with --socket",
                                     path);
        if (lstat(path, &st) < 0)
                return 0;
        if (!S_ISSOCK(st.st_mode))
                return ptd_error_set(err, -EEXIST, "%s is not a socket; choose another path with --socket",
                                     path);
        if (is_in_use(&address, type))
                return ptd_error_set(err, -EADDRINUSE,
                                     "Another daemon has %s; stop it, or choose another path with --socket",
                                     path);

        unlink(path);
        return 0;
}

static int bind_with_mode(int fd, const char *path, mode_t mode) {
        struct sockaddr_un address;
        mode_t mask;
        int r;

        r = ptd_socket_address(path, &address);
        if (r < 0)
                return r;

        /* The directory must let everybody through to the trigger socket. */
        mask = umask(0022);
        r = ptd_make_parents(AT_FDCWD, path, 0755);
        umask(~mode & 0777);
        if (r >= 0 && bind(fd, (const struct sockaddr *) &address, sizeof(address)) < 0)
                r = ptd_errno();
        umask(mask);
        return r;
}

static int socket_error(ptd_error *err, int code, const char *path) {
        return ptd_error_set(err, code, "Cannot create the socket %s: %m; choose another path with --socket",
                             path);
}

/* The socket gets its name only once it accepts, so a script that sees the file can connect. */
static int listen_at(const char *path, ptd_error *err) {
        PTD_AUTO(ptd_closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
        PTD_AUTO(ptd_freep) char *draft = NULL;
        int r;

        if (fd < 0)
                return socket_error(err, ptd_errno(), path);

        draft = ptd_format("%s.new", path);
        if (!draft)
                return ptd_error_oom(err);

        r = remove_stale(path, SOCK_STREAM, err);
        if (r >= 0)
                r = remove_stale(draft, SOCK_STREAM, err);
        if (r < 0)
                return r;

        r = bind_with_mode(fd, draft, 0660);
        if (r < 0)
                return socket_error(err, r, path);

        if (listen(fd, SOMAXCONN) < 0 || rename(draft, path) < 0) {
                r = socket_error(err, ptd_errno(), path);
                unlink(draft);
                return r;
        }
        return PTD_STEAL_FD(fd);
}

static int adopt(int fd, char **ret_path, ptd_error *err) {
        struct sockaddr_un address = { 0 };
        socklen_t size = sizeof(address);

        if (sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0 ||
            getsockname(fd, (struct sockaddr *) &address, &size) < 0 || address.sun_path[0] == '\0')
                return ptd_error_set(err, -ENOTSOCK,
                                     "The passed socket is of no use; give ptd.socket a ListenStream= path");
        if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
                return ptd_error_set(err, -errno, "Cannot set up the passed socket: %m");

        *ret_path = strndup(address.sun_path, sizeof(address.sun_path));
        return *ret_path ? fd : ptd_error_oom(err);
}

/* Takes path over. */
static ptd_socket_file own_file(char *path) {
        struct stat st;

        if (lstat(path, &st) < 0)
                return (ptd_socket_file){ .path = path };
        return (ptd_socket_file){ .path = path, .device = st.st_dev, .inode = st.st_ino };
}

void ptd_socket_file_clear(ptd_socket_file *file) {
        struct stat st;

        if (file->inode != 0 && lstat(file->path, &st) == 0 && st.st_dev == file->device &&
            st.st_ino == file->inode)
                unlink(file->path);
        free(file->path);
        *file = (ptd_socket_file){ 0 };
}

int ptd_open_control_socket(const char *path, ptd_socket_file *ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *copy = NULL;
        int fd;

        if (sd_listen_fds(true) > 0)
                return adopt(SD_LISTEN_FDS_START, &ret->path, err);

        copy = strdup(path);
        if (!copy)
                return ptd_error_oom(err);

        fd = listen_at(path, err);
        if (fd >= 0)
                *ret = own_file(PTD_STEAL(copy));
        return fd;
}

int ptd_open_trigger_socket(const ptd_socket_file *control, ptd_socket_file *ret, ptd_error *err) {
        PTD_AUTO(ptd_freep) char *path = ptd_format("%s" PTD_TRIGGER_SOCKET_SUFFIX, control->path);
        PTD_AUTO(ptd_closep) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCKET_FLAGS, 0);
        int r;

        if (!path)
                return ptd_error_oom(err);
        if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) < 0)
                return socket_error(err, ptd_errno(), path);

        r = remove_stale(path, SOCK_DGRAM, err);
        if (r < 0)
                return r;

        r = bind_with_mode(fd, path, 0666);
        if (r < 0)
                return socket_error(err, r, path);

        *ret = own_file(PTD_STEAL(path));
        return PTD_STEAL_FD(fd);
}
