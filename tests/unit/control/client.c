#include "lib/control/client.h"
#include "lib/control/framing.h"
#include "tests/unit/unit.h"

/* A client whose peer has already said all that it will, and hung up. */
static ptd_client *client_told(const char *replies, size_t size) {
        PTD_AUTO(ptd_closep) int listener = socket(AF_UNIX, SOCK_STREAM, 0), peer = -1;
        struct sockaddr_un address;
        ptd_client *client = NULL;

        REQUIRE(listener >= 0 && ptd_socket_address(unit_path("socket"), &address) == 0);
        REQUIRE(bind(listener, (struct sockaddr *) &address, sizeof(address)) == 0 &&
                listen(listener, 1) == 0);
        REQUIRE(ptd_client_connect(address.sun_path, &client, NULL) == 0);
        peer = accept(listener, NULL, NULL);
        REQUIRE(write(peer, replies, size) == (ssize_t) size);

        ptd_client_begin(client, "Status", false);
        return client;
}

TEST(a_missing_daemon_has_a_remedy) {
        ptd_client *client = NULL;
        ptd_error err;

        CHECK_EQUAL(ptd_client_connect(unit_path("none"), &client, &err), -ECONNREFUSED);
        CHECK_CONTAINS(err.message, "systemctl start ptd");
}

TEST(a_refusal_is_read_though_the_daemon_hung_up) {
        static const char reply[] =
                "{\"error\":\"io.ptd.Control.Busy\",\"parameters\":{\"message\":\"a\\u001bb\"}}";
        PTD_AUTO(ptd_client_freep) ptd_client *client = client_told(reply, sizeof(reply));
        ptd_error err;

        CHECK_EQUAL(ptd_client_call(client, NULL, &err), -EREMOTEIO);
        CHECK_STRING(err.message, "a\\x1bb");
        CHECK(ptd_client_refused_with(client, "Busy"));
        CHECK(!ptd_client_refused_with(client, "Failed"));
}

TEST(half_a_reply_is_a_closed_connection) {
        PTD_AUTO(ptd_client_freep) ptd_client *client = client_told("{\"param", 7);

        CHECK_EQUAL(ptd_client_call(client, NULL, NULL), -ECONNRESET);
}

TEST(a_stream_ends_with_the_reply_that_does_not_continue) {
        static const char replies[] = "{\"continues\":true}\0{\"parameters\":{\"n\":2}}";
        PTD_AUTO(ptd_client_freep) ptd_client *client = client_told(replies, sizeof(replies));
        PTD_AUTO(yajl_tree_freep) yajl_val first = NULL, second = NULL;

        CHECK_EQUAL(ptd_client_call(client, &first, NULL), 0);
        CHECK(YAJL_IS_OBJECT(first));
        CHECK_EQUAL(ptd_client_next(client, &second, NULL), 1);
        CHECK_EQUAL(ptd_json_get_u64(second, "n", 0), 2);
        CHECK_EQUAL(ptd_client_next(client, NULL, NULL), 0);
}
