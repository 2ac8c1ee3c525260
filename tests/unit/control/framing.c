#include "lib/control/framing.h"
#include "tests/unit/unit.h"

typedef struct wire {
        int fds[2];
        ptd_queue queue;
} wire;

static wire wire_new(size_t limit_bytes) {
        wire w = { .queue.limit_bytes = limit_bytes };

        REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, w.fds) == 0);
        return w;
}

static void wire_clear(wire *w) {
        ptd_closep(&w->fds[0]);
        ptd_closep(&w->fds[1]);
        ptd_queue_clear(&w->queue);
}

static void feed(wire *w, const char *bytes, size_t size) {
        REQUIRE(write(w->fds[1], bytes, size) == (ssize_t) size);
        while (ptd_queue_receive(&w->queue, w->fds[0]) > 0)
                continue;
}

/* The member n of the next message, or else what ptd_queue_take() returned. */
static int64_t take(ptd_queue *queue) {
        PTD_AUTO(yajl_tree_freep) yajl_val message = NULL;
        int r = ptd_queue_take(queue, &message, NULL);

        return r > 0 ? (int64_t) ptd_json_get_u64(message, "n", 0) : r;
}

static int put(ptd_queue *queue, uint64_t n) {
        PTD_AUTO(ptd_json_freep) ptd_json *json = ptd_json_new(NULL, false);

        ptd_json_begin_object(json, NULL);
        ptd_json_u64(json, "n", n);
        ptd_json_end_object(json);
        return ptd_queue_put(queue, json);
}

TEST(messages_may_be_split_anywhere) {
        static const char bytes[] = "{\"n\":7}\0{\"n\":8}";

        for (size_t cut = 0; cut <= sizeof(bytes); cut++) {
                PTD_AUTO(wire_clear) wire w = wire_new(64);
                int64_t next = 7;

                feed(&w, bytes, cut);
                while (take(&w.queue) == next)
                        next++;
                CHECK_EQUAL(next, 7 + cut / 8);
                feed(&w, bytes + cut, sizeof(bytes) - cut);
                while (take(&w.queue) == next)
                        next++;
                CHECK_EQUAL(next, 9);
                CHECK(!w.queue.data);
        }
}

TEST(a_message_may_fill_the_limit_but_not_pass_it) {
        PTD_AUTO(wire_clear) wire w = wire_new(8);

        feed(&w, "{\"n\":7}", 8);
        CHECK_EQUAL(take(&w.queue), 7);
        feed(&w, "{\"n\":17}", 9);
        CHECK_EQUAL(take(&w.queue), -EMSGSIZE);
        CHECK_EQUAL(ptd_queue_receive(&w.queue, w.fds[0]), -EMSGSIZE);
}

TEST(a_bad_message_does_not_spoil_the_next) {
        static const char bytes[] = "\0[1]\0{\0{\"n\":7}";
        PTD_AUTO(wire_clear) wire w = wire_new(64);

        feed(&w, bytes, sizeof(bytes));
        for (int i = 0; i < 3; i++)
                CHECK_EQUAL(take(&w.queue), -EBADMSG);
        CHECK_EQUAL(take(&w.queue), 7);
}

TEST(a_slow_reader_gets_everything_in_order) {
        PTD_AUTO(ptd_queue_clear) ptd_queue output = { .limit_bytes = PTD_MIB };
        PTD_AUTO(wire_clear) wire w = wire_new(100);
        int64_t sent = 0, received = 0;

        while (put(&output, sent + 1) == 0)
                sent++;
        CHECK_EQUAL(put(&output, sent + 1), -ENOBUFS);
        CHECK_EQUAL(ptd_queue_send(&output, w.fds[1]), -EAGAIN);

        while (ptd_queue_receive(&w.queue, w.fds[0]) > 0) {
                while (take(&w.queue) == received + 1)
                        received++;
                ptd_queue_send(&output, w.fds[1]);
        }
        CHECK_EQUAL(received, sent);
}

TEST(sending_to_a_closed_peer_raises_no_signal) {
        PTD_AUTO(wire_clear) wire w = wire_new(64);

        ptd_closep(&w.fds[0]);
        CHECK_EQUAL(put(&w.queue, 1), 0);
        CHECK_EQUAL(ptd_queue_send(&w.queue, w.fds[1]), -EPIPE);
}
