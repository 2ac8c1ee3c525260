/* The control socket's clients. Each has at most one request in progress, and none can block the loop. */
#pragma once

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "daemon/base/access.h"
#include "daemon/base/ratelimit.h"
#include "daemon/base/timer.h"
#include "daemon/varlink/request.h"
#include "lib/control/framing.h"

#define PTD_MAX_CLIENTS 512
#define PTD_MAX_REQUESTS_PER_SECOND 2000
#define PTD_STALL_USEC (30 * PTD_USEC_PER_SEC)

typedef struct ptd_connection ptd_connection;

typedef struct ptd_server {
        ptd_access access;
        uint64_t stall_usec; /* how long a client may leave a message half sent or a reply half read */
        /* Answers the request, now or later. */
        void (*on_request)(ptd_connection *connection, ptd_request *request, void *userdata);
        /* Forgets the connection. It is called only from the loop, never from a function that replies. */
        void (*on_close)(ptd_connection *connection, void *userdata);
        void *userdata;

        sd_event_source *source, *pause;
        int spare_fd;
        TAILQ_HEAD(, ptd_connection) connections; /* the one that has been silent longest comes first */
        size_t n_connections;
        uint64_t n_refused;
} ptd_server;

struct ptd_connection {
        ptd_server *server;
        TAILQ_ENTRY(ptd_connection) link;
        int fd;
        sd_event_source *source, *stall;
        ptd_queue input, output;
        ptd_ratelimit requests;
        uint64_t heard_ns; /* when it connected, or last sent a request */

        bool busy;       /* a request awaits its last reply */
        bool oneway;     /* that request wants no reply */
        bool more_input; /* whole messages may be left in input */
        bool ended;      /* nothing more will be read */

        /* Set by methods. */
        bool watching, yielding;
        bool holds;         /* closing undoes something, so it is never closed to make room */
        ptd_json *deferred; /* a reply that is to be sent later; freed with the connection */
};

/* Takes over fd. The members before `source` must be set. */
int ptd_server_start(ptd_server *server, sd_event *event, int fd);
/* Sends what can be sent at once, and closes every connection. Does nothing unless it was started. */
void ptd_server_stop(ptd_server *server);

/* For a connection that has just given back its descriptor. */
void ptd_server_regain_spare(ptd_server *server);

/* Takes over fd, also on failure. */
int ptd_connection_new(ptd_server *server, int fd);
void ptd_connection_close(ptd_connection *connection);

/* A writer that stands inside a reply's parameters. With continues, more replies follow. */
ptd_json *ptd_reply_begin(bool continues);
/* Sends and frees the reply. These do nothing else if connection is NULL, as for a client that has gone. */
void ptd_reply_send(ptd_connection *connection, ptd_json *reply);
void ptd_reply_error(ptd_connection *connection, const ptd_error *err);

/* For a client that is turned away: tries once to tell it why. */
void ptd_send_refusal(int fd, const ptd_error *err);
