/* The server's own limits, with a stall timeout short enough to wait for. */
#include <poll.h>

#include "daemon/varlink/server.h"
#include "tests/unit/unit.h"

#define STALL_USEC (30 * PTD_USEC_PER_MSEC)
#define CALL(method) "{\"method\":\"io.ptd.Control." method "\",\"more\":true}"

typedef struct bench {
        sd_event *event;
        ptd_server server;
} bench;

static void send_padding(ptd_connection *connection, size_t bytes) {
        PTD_AUTO(ptd_freep) char *text = calloc(bytes + 1, 1);
        ptd_json *reply = ptd_reply_begin(connection->watching);

        REQUIRE(text);
        ptd_json_string(reply, "padding", memset(text, 'x', bytes));
        ptd_reply_send(connection, reply);
}

/* List gets more than a socket holds, Status and Watch a little, and the others nothing. */
static void on_request(ptd_connection *connection, ptd_request *request, PTD_UNUSED void *userdata) {
        connection->watching = request->method == PTD_METHOD_WATCH;
        if (request->method == PTD_METHOD_LIST)
                send_padding(connection, 8 * PTD_MIB);
        else if (request->method == PTD_METHOD_STATUS || connection->watching)
                send_padding(connection, 1);
}

static void on_close(PTD_UNUSED ptd_connection *connection, PTD_UNUSED void *userdata) {
}

static void bench_start(bench *b, uint64_t stall_usec) {
        int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        struct sockaddr_un address;

        b->server = (ptd_server){ .stall_usec = stall_usec, .on_request = on_request, .on_close = on_close };
        REQUIRE(fd >= 0 && ptd_socket_address(unit_path("control"), &address) == 0);
        REQUIRE(bind(fd, (struct sockaddr *) &address, sizeof(address)) == 0 && listen(fd, 1) == 0);
        REQUIRE(sd_event_new(&b->event) >= 0 && ptd_server_start(&b->server, b->event, fd) >= 0);
}

static void bench_clear(bench *b) {
        ptd_server_stop(&b->server);
        sd_event_unref(b->event);
}

static int add_client(bench *b, const char *bytes, size_t size) {
        int fds[2];

        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
        REQUIRE(ptd_connection_new(&b->server, fds[0]) >= 0);
        REQUIRE(write(fds[1], bytes, size) == (ssize_t) size);
        return fds[1];
}

/* Until nothing has happened for so long. A loop that spins never gets there. */
static void run_until_quiet(bench *b, uint64_t usec) {
        for (int turn = 0; sd_event_run(b->event, usec) > 0; turn++)
                REQUIRE(turn < 100);
}

static bool is_cut_off(int fd) {
        struct pollfd peer = { .fd = fd };

        return poll(&peer, 1, 0) > 0 && (peer.revents & POLLHUP);
}

TEST(only_a_client_that_stalls_in_a_message_is_cut_off) {
        PTD_AUTO(bench_clear) bench b = { 0 };

        bench_start(&b, STALL_USEC);
        PTD_AUTO(ptd_closep) int half_sent = add_client(&b, "{", 1);
        PTD_AUTO(ptd_closep) int half_read = add_client(&b, CALL("List"), sizeof(CALL("List")));
        PTD_AUTO(ptd_closep) int silent = add_client(&b, "", 0);
        PTD_AUTO(ptd_closep) int served = add_client(&b, CALL("Status"), sizeof(CALL("Status")));
        PTD_AUTO(ptd_closep) int waiting = add_client(&b, CALL("Snapshot"), sizeof(CALL("Snapshot")));
        PTD_AUTO(ptd_closep) int watching = add_client(&b, CALL("Watch"), sizeof(CALL("Watch")));

        run_until_quiet(&b, 5 * STALL_USEC);
        CHECK(is_cut_off(half_sent) && is_cut_off(half_read));
        CHECK(!is_cut_off(silent) && !is_cut_off(served) && !is_cut_off(waiting) && !is_cut_off(watching));
}

TEST(a_trickle_does_not_put_the_timeout_off) {
        PTD_AUTO(bench_clear) bench b = { 0 };
        int sent = 0;

        bench_start(&b, STALL_USEC);
        PTD_AUTO(ptd_closep) int fd = add_client(&b, " ", 1);

        for (; sent < 50 && send(fd, " ", 1, MSG_NOSIGNAL) == 1; sent++)
                run_until_quiet(&b, STALL_USEC / 5);
        CHECK(sent < 50);
}

TEST(a_watcher_that_reads_nothing_is_dropped_at_its_backlog) {
        PTD_AUTO(bench_clear) bench b = { 0 };
        size_t sent = 0;

        bench_start(&b, PTD_STALL_USEC);
        PTD_AUTO(ptd_closep) int fd = add_client(&b, CALL("Watch"), sizeof(CALL("Watch")));

        run_until_quiet(&b, 0);
        for (; sent < 64 * PTD_MIB && !is_cut_off(fd); sent += 4 * PTD_KIB)
                send_padding(TAILQ_FIRST(&b.server.connections), 4 * PTD_KIB);
        CHECK(sent >= PTD_MIB && sent < 64 * PTD_MIB);

        run_until_quiet(&b, 0);
        CHECK_EQUAL(b.server.n_connections, 0);
}
