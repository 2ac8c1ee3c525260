#include <ptd/trigger.h>

#include "lib/control/framing.h"
#include "lib/control/paths.h"
#include "tests/unit/unit.h"

static int listen_for_triggers(void) {
        int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
        struct sockaddr_un address;

        setenv("PTD_SOCKET", unit_path("control"), 1);
        REQUIRE(fd >= 0 &&
                ptd_socket_address(unit_path("control" PTD_TRIGGER_SOCKET_SUFFIX), &address) == 0);
        REQUIRE(bind(fd, (struct sockaddr *) &address, sizeof(address)) == 0);
        return fd;
}

static void check_datagram(int fd, const char *reason) {
        char expected[512], actual[512] = "";

        snprintf(expected, sizeof(expected), "%d %.256s", gettid(), reason);
        CHECK(recv(fd, actual, sizeof(actual) - 1, 0) > 0);
        CHECK_STRING(actual, expected);
}

TEST(it_sends_the_thread_and_the_start_of_the_reason) {
        PTD_AUTO(ptd_closep) int fd = listen_for_triggers();
        char reason[1000] = "";

        CHECK_EQUAL(ptd_trigger(NULL), 0);
        check_datagram(fd, "");
        memset(reason, 'x', sizeof(reason) - 1);
        CHECK_EQUAL(ptd_trigger(reason), 0);
        check_datagram(fd, reason);
}

TEST(it_keeps_errno_without_a_daemon) {
        int r, after;

        setenv("PTD_SOCKET", unit_path("control"), 1);
        errno = EDOM;
        r = ptd_trigger("slow");
        after = errno;
        CHECK_EQUAL(r, -ENOENT);
        CHECK_EQUAL(after, EDOM);
}

TEST(it_does_not_wait_for_a_stalled_daemon) {
        PTD_AUTO(ptd_closep) int fd = listen_for_triggers();
        int r = 0;

        for (int i = 0; r == 0 && i < 1000000; i++)
                r = ptd_trigger("slow");
        CHECK_EQUAL(r, -EAGAIN);
        check_datagram(fd, "slow");
}
