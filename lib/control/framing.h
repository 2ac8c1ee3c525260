/* Varlink's framing: JSON messages, each ended by a NUL, over a stream socket. Whether a call blocks is up
 * to the socket. A zeroed queue with a limit is empty, and holds no memory while it is empty. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/json.h"

/* The longest messages, NUL included. */
#define PTD_REQUEST_LIMIT_BYTES (64 * PTD_KIB)
#define PTD_REPLY_LIMIT_BYTES (64 * PTD_MIB)

typedef struct ptd_queue {
        size_t limit_bytes; /* the most that it holds at once */
        char *data;
        size_t start, end, capacity;
        size_t searched; /* bytes after start that hold no NUL */
} ptd_queue;

void ptd_queue_clear(ptd_queue *queue);

static inline bool ptd_queue_is_empty(const ptd_queue *queue) {
        return queue->start == queue->end;
}

/* Reads once. Returns the number of bytes, 0 at the end of the stream, -EAGAIN if there is nothing to read,
 * or -EMSGSIZE if the queue is full; take all whole messages first. */
ssize_t ptd_queue_receive(ptd_queue *queue, int fd);

/* Takes the oldest message off the queue. Returns 1 with a tree to free, 0 if no message is whole yet,
 * -EMSGSIZE if it will not fit, or -EBADMSG if it is no JSON object. */
int ptd_queue_take(ptd_queue *queue, yajl_val *ret, ptd_error *err);

/* Ends a document that was written into memory, and adds it. -ENOBUFS if it does not fit. */
int ptd_queue_put(ptd_queue *queue, ptd_json *message);

/* Returns 0 once all is sent, or -EAGAIN if some is left. Raises no SIGPIPE. */
int ptd_queue_send(ptd_queue *queue, int fd);

/* -ENAMETOOLONG if the path does not fit. */
int ptd_socket_address(const char *path, struct sockaddr_un *ret);
