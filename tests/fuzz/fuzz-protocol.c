/* What a client sends, through the framing and the request parser. Every refusal must say why. */
#include "daemon/varlink/request.h"
#include "lib/base/file.h"
#include "lib/control/framing.h"
#include "tests/fuzz/fuzz.h"

/* Small enough for the socket to take at once, and odd, so that messages arrive in pieces. */
#define PIECE_BYTES 97

static int parse_messages(ptd_queue *queue) {
        for (;;) {
                PTD_AUTO(yajl_tree_freep) yajl_val message = NULL;
                PTD_AUTO(ptd_request_clear) ptd_request request = { 0 };
                ptd_refusal refusal = { 0 };
                int r = ptd_queue_take(queue, &message, &refusal.error);

                if (r == 0)
                        return 0;
                if (r < 0 || ptd_request_parse(message, &request, &refusal) < 0)
                        assert(*refusal.error.message);
                if (r < 0)
                        return r;
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        PTD_AUTO(ptd_queue_clear) ptd_queue queue = { .limit_bytes = PTD_REQUEST_LIMIT_BYTES };
        int fds[2], r = socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds);

        assert(r == 0);
        for (size_t done = 0; done < size && r == 0; done += PIECE_BYTES) {
                r = ptd_write_all(fds[0], data + done, PTD_MIN(PIECE_BYTES, size - done));
                while (r == 0 && ptd_queue_receive(&queue, fds[1]) > 0)
                        r = parse_messages(&queue);
        }
        close(fds[0]);
        close(fds[1]);
        return 0;
}
