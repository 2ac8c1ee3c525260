#include "daemon/varlink/server.h"

#include <fcntl.h>
#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/base/log.h"
#include "lib/base/units.h"

#define ACCEPT_PAUSE_USEC (100 * PTD_USEC_PER_MSEC)
/* When descriptors run out, even the idlest client may be one that has only just been let in. */
#define GRACE_NS PTD_NS_PER_SEC

static void refuse(ptd_server *server, int fd, int code, const char *message) {
        ptd_error err;

        server->n_refused++;
        ptd_error_format(&err, code, "%s", message);
        ptd_send_refusal(fd, &err);
        close(fd);
}

/* Clients that connect and say nothing must not lock the others out. */
static bool close_idlest(ptd_server *server, uint64_t grace_ns) {
        ptd_connection *connection;

        TAILQ_FOREACH(connection, &server->connections, link)
                if (!connection->busy && !connection->holds)
                        break;
        if (!connection || ptd_now_ns(CLOCK_MONOTONIC) - connection->heard_ns < grace_ns)
                return false;

        ptd_connection_close(connection);
        return true;
}

static void admit(ptd_server *server, int fd) {
        int r;

        if (!ptd_access_allows(&server->access, fd)) {
                refuse(server, fd, -EACCES,
                       "Only root and members of the " PTD_GROUP
                       " group may use ptd; use sudo, or join the group");
                return;
        }
        if (server->n_connections >= PTD_MAX_CLIENTS && !close_idlest(server, 0)) {
                refuse(server, fd, PTD_LIMIT_EXCEEDED, "ptd has too many clients; try again later");
                return;
        }

        r = ptd_connection_new(server, fd);
        if (r < 0)
                ptd_log(LOG_WARNING, "Cannot take a client: %s", strerror(-r));
}

void ptd_server_regain_spare(ptd_server *server) {
        if (server->spare_fd < 0)
                server->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* The spare descriptor lets one more client in, so that somebody can still stop a recording. */
static int accept_with_spare(ptd_server *server, int listen_fd) {
        int fd;

        ptd_server_regain_spare(server);
        fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0 || (errno != EMFILE && errno != ENFILE))
                return fd;

        if (server->spare_fd < 0)
                close_idlest(server, GRACE_NS);
        ptd_closep(&server->spare_fd);
        return accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
}

static int on_pause_over(sd_event_source *timer, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_server *server = userdata;

        if (sd_event_source_set_enabled(server->source, SD_EVENT_ON) < 0)
                ptd_timer_start(timer, ACCEPT_PAUSE_USEC);
        return 0;
}

static int on_client(sd_event_source *source, int listen_fd, PTD_UNUSED uint32_t events, void *userdata) {
        ptd_server *server = userdata;
        int fd = accept_with_spare(server, listen_fd);

        if (fd >= 0) {
                admit(server, fd);
                return 0;
        }

        /* Whatever woke the loop would do so again at once: a client that stays in the backlog or, behind
         * EAGAIN, a socket that another holder has shut down. */
        sd_event_source_set_enabled(source, SD_EVENT_OFF);
        ptd_timer_start(server->pause, ACCEPT_PAUSE_USEC);
        return 0;
}

int ptd_server_start(ptd_server *server, sd_event *event, int fd) {
        int r;

        r = sd_event_add_io(event, &server->source, fd, EPOLLIN, on_client, server);
        if (r < 0) {
                close(fd);
                return r;
        }

        sd_event_source_set_io_fd_own(server->source, true);
        TAILQ_INIT(&server->connections);
        server->spare_fd = -1;
        ptd_server_regain_spare(server);
        return ptd_timer_new(event, CLOCK_MONOTONIC, on_pause_over, server, &server->pause);
}

void ptd_server_stop(ptd_server *server) {
        if (!server->source)
                return;

        while (!TAILQ_EMPTY(&server->connections))
                ptd_connection_close(TAILQ_FIRST(&server->connections));

        server->source = sd_event_source_disable_unref(server->source);
        server->pause = sd_event_source_disable_unref(server->pause);
        ptd_closep(&server->spare_fd);
}
