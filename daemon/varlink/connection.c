/* One client: reading its requests in turn, and queueing the replies. */
#include <time.h>

#include "daemon/base/errors.h"
#include "daemon/varlink/server.h"
#include "lib/base/units.h"

/* A watcher that reads nothing is dropped after this much, or when it has stalled. */
#define WATCH_BACKLOG_BYTES PTD_MIB

ptd_json *ptd_reply_begin(bool continues) {
        ptd_json *json = ptd_json_new(NULL, false);

        ptd_json_begin_object(json, NULL);
        if (continues)
                ptd_json_bool(json, "continues", true);
        ptd_json_begin_object(json, "parameters");
        return json;
}

static int put_refusal(ptd_queue *queue, const ptd_refusal *refusal) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);

        ptd_json_begin_object(json, NULL);
        ptd_json_string(json, "error", refusal->name ? refusal->name : ptd_error_name(refusal->error.code));
        ptd_json_begin_object(json, "parameters");
        if (refusal->key)
                ptd_json_string(json, refusal->key, refusal->value);
        ptd_json_string(json, "message", refusal->error.message);
        ptd_json_end_object(json);
        ptd_json_end_object(json);
        return ptd_queue_put(queue, json);
}

void ptd_send_refusal(int fd, const ptd_error *err) {
        PTD_AUTO(ptd_queue_clear) ptd_queue queue = { .limit_bytes = PTD_REPLY_LIMIT_BYTES };

        if (put_refusal(&queue, &(ptd_refusal){ .error = *err }) >= 0)
                ptd_queue_send(&queue, fd);
}

/* The hang-up that follows closes the connection from the loop. */
static void give_up(ptd_connection *connection) {
        connection->ended = true;
        connection->more_input = false;
        ptd_queue_clear(&connection->output);
        shutdown(connection->fd, SHUT_RDWR);
}

static void update_sources(ptd_connection *connection) {
        bool sending = !ptd_queue_is_empty(&connection->output);
        bool receiving = !connection->busy && !ptd_queue_is_empty(&connection->input);
        uint32_t events = EPOLLIN;

        /* Waiting for room to write is also how a client with more to do gets its next turn. */
        if (sending || (!connection->busy && (connection->more_input || connection->ended)))
                events = connection->holds && !sending && !connection->more_input ? 0 : EPOLLOUT;
        else if (connection->busy)
                events = 0;

        if (sd_event_source_set_io_events(connection->source, events) < 0)
                give_up(connection);

        if (!sending && !receiving)
                ptd_timer_stop(connection->stall);
        else if (sd_event_source_get_enabled(connection->stall, NULL) == 0)
                ptd_timer_start(connection->stall, connection->server->stall_usec);
}

static void flush(ptd_connection *connection) {
        int r = ptd_queue_send(&connection->output, connection->fd);

        if (r < 0 && r != -EAGAIN)
                give_up(connection);
}

static void after_reply(ptd_connection *connection, int put_result) {
        connection->busy = connection->watching;
        if (connection->watching)
                connection->output.limit_bytes = WATCH_BACKLOG_BYTES;

        if (put_result < 0)
                give_up(connection);
        else
                flush(connection);
        update_sources(connection);
}

static void refuse(ptd_connection *connection, const ptd_refusal *refusal) {
        after_reply(connection, connection->oneway ? 0 : put_refusal(&connection->output, refusal));
}

void ptd_reply_error(ptd_connection *connection, const ptd_error *err) {
        if (connection)
                refuse(connection, &(ptd_refusal){ .error = *err });
}

void ptd_reply_send(ptd_connection *connection, ptd_json *reply) {
        ptd_json_end_object(reply);
        ptd_json_end_object(reply);
        if (connection)
                after_reply(connection, connection->oneway ? 0 : ptd_queue_put(&connection->output, reply));
        ptd_json_free(reply);
}

static void handle(ptd_connection *connection, yajl_val message) {
        PTD_AUTO(ptd_request_clear) ptd_request request = { 0 };
        ptd_server *server = connection->server;
        ptd_refusal refusal = { 0 };

        TAILQ_REMOVE(&server->connections, connection, link);
        TAILQ_INSERT_TAIL(&server->connections, connection, link);
        ptd_timer_stop(connection->stall);
        connection->heard_ns = ptd_now_ns(CLOCK_MONOTONIC);
        connection->busy = true;
        connection->oneway = ptd_json_get_bool(message, "oneway");

        if (!ptd_ratelimit_allows(&connection->requests, PTD_MAX_REQUESTS_PER_SECOND, PTD_NS_PER_SEC,
                                  connection->heard_ns)) {
                ptd_error_format(&refusal.error, PTD_LIMIT_EXCEEDED,
                                 "A client may send at most %d requests a second; slow down",
                                 PTD_MAX_REQUESTS_PER_SECOND);
                refuse(connection, &refusal);
        } else if (ptd_request_parse(message, &request, &refusal) < 0)
                refuse(connection, &refusal);
        else
                server->on_request(connection, &request, server->userdata);
}

static void receive(ptd_connection *connection) {
        ssize_t n = ptd_queue_receive(&connection->input, connection->fd);

        if (n > 0)
                connection->more_input = true;
        else if (n != -EAGAIN && n != -EINTR) {
                connection->ended = true;
                ptd_queue_clear(&connection->input);
        }
}

/* One message a turn, so that triggers and other clients are never kept waiting for long. */
static void take_turn(ptd_connection *connection) {
        PTD_AUTO(yajl_tree_freep) yajl_val message = NULL;
        ptd_error err;
        int r;

        if (!connection->more_input && !connection->ended)
                receive(connection);
        if (!connection->more_input)
                return;

        r = ptd_queue_take(&connection->input, &message, &err);
        connection->more_input = r > 0 && !ptd_queue_is_empty(&connection->input);
        if (r > 0)
                handle(connection, message);
        else if (r < 0) {
                /* What follows a broken message cannot be trusted to be a whole one. */
                ptd_queue_clear(&connection->input);
                connection->ended = true;
                connection->holds = connection->oneway = false;
                ptd_reply_error(connection, &err);
        }
}

static int on_io(PTD_UNUSED sd_event_source *source, PTD_UNUSED int fd, uint32_t events, void *userdata) {
        ptd_connection *connection = userdata;
        bool hung_up = events & (EPOLLHUP | EPOLLERR), was_busy = connection->busy, drained;

        flush(connection);
        if (!connection->busy && ptd_queue_is_empty(&connection->output))
                take_turn(connection);

        /* A client that only shut down its writing side still gets its replies, and keeps what it holds. */
        drained = connection->ended && !connection->more_input && !connection->busy &&
                  ptd_queue_is_empty(&connection->output);
        if (hung_up ? was_busy || drained : drained && !connection->holds)
                ptd_connection_close(connection);
        else
                update_sources(connection);
        return 0;
}

static int on_stall(PTD_UNUSED sd_event_source *source, PTD_UNUSED uint64_t usec, void *userdata) {
        ptd_connection_close(userdata);
        return 0;
}

void ptd_connection_close(ptd_connection *connection) {
        ptd_server *server = connection->server;

        TAILQ_REMOVE(&server->connections, connection, link);
        server->n_connections--;
        server->on_close(connection, server->userdata);

        sd_event_source_disable_unref(connection->source);
        sd_event_source_disable_unref(connection->stall);
        close(connection->fd);
        ptd_server_regain_spare(server);
        ptd_queue_clear(&connection->input);
        ptd_queue_clear(&connection->output);
        ptd_json_free(connection->deferred);
        free(connection);
}

int ptd_connection_new(ptd_server *server, int fd) {
        ptd_connection *connection = malloc(sizeof(*connection));
        sd_event *event = sd_event_source_get_event(server->source);
        int r;

        if (!connection) {
                close(fd);
                return -ENOMEM;
        }

        *connection = (ptd_connection){
                .server = server,
                .fd = fd,
                .heard_ns = ptd_now_ns(CLOCK_MONOTONIC),
                .input.limit_bytes = PTD_REQUEST_LIMIT_BYTES,
                .output.limit_bytes = PTD_REPLY_LIMIT_BYTES,
        };
        TAILQ_INSERT_TAIL(&server->connections, connection, link);
        server->n_connections++;

        r = sd_event_add_io(event, &connection->source, fd, EPOLLIN, on_io, connection);
        if (r >= 0)
                r = ptd_timer_new(event, CLOCK_MONOTONIC, on_stall, connection, &connection->stall);
        if (r < 0)
                ptd_connection_close(connection);
        return r;
}
