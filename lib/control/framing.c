#include "lib/control/framing.h"

#define MIN_CAPACITY_BYTES (4 * PTD_KIB)

void ptd_queue_clear(ptd_queue *queue) {
        free(queue->data);
        *queue = (ptd_queue){ .limit_bytes = queue->limit_bytes };
}

static size_t held_bytes(const ptd_queue *queue) {
        return queue->end - queue->start;
}

/* The caller has checked that the bytes fit under the limit. */
static int make_room(ptd_queue *queue, size_t size) {
        size_t held = held_bytes(queue), capacity;
        char *data;

        if (queue->capacity - queue->end >= size)
                return 0;

        if (queue->start > 0) {
                memmove(queue->data, queue->data + queue->start, held);
                queue->start = 0;
                queue->end = held;
                if (queue->capacity - held >= size)
                        return 0;
        }

        capacity = PTD_MAX(2 * (held + size), MIN_CAPACITY_BYTES);
        capacity = PTD_MIN(capacity, queue->limit_bytes);
        data = realloc(queue->data, capacity);
        if (!data)
                return -ENOMEM;

        queue->data = data;
        queue->capacity = capacity;
        return 0;
}

static void consume(ptd_queue *queue, size_t size) {
        queue->start += size;
        queue->searched = 0;
        if (ptd_queue_is_empty(queue))
                ptd_queue_clear(queue);
}

ssize_t ptd_queue_receive(ptd_queue *queue, int fd) {
        ssize_t n;
        int r;

        if (held_bytes(queue) >= queue->limit_bytes)
                return -EMSGSIZE;

        r = make_room(queue, 1);
        if (r < 0)
                return r;

        n = recv(fd, queue->data + queue->end, queue->capacity - queue->end, 0);
        if (n < 0)
                n = ptd_errno();
        else
                queue->end += n;

        if (ptd_queue_is_empty(queue))
                ptd_queue_clear(queue);
        return n;
}

int ptd_queue_take(ptd_queue *queue, yajl_val *ret, ptd_error *err) {
        PTD_AUTO(yajl_tree_freep) yajl_val message = NULL;
        const char *text, *nul;
        int r;

        if (ptd_queue_is_empty(queue))
                return 0;

        text = queue->data + queue->start;
        nul = memchr(text + queue->searched, '\0', held_bytes(queue) - queue->searched);
        if (!nul) {
                queue->searched = held_bytes(queue);
                if (queue->searched >= queue->limit_bytes)
                        return ptd_error_set(err, -EMSGSIZE, "A message may have at most %zu bytes",
                                             queue->limit_bytes);
                return 0;
        }

        r = ptd_json_parse(text, &message, err);
        consume(queue, nul + 1 - text);
        if (r == -ENOMEM)
                return r;
        if (r < 0) {
                if (err)
                        err->code = -EBADMSG;
                return -EBADMSG;
        }
        if (!YAJL_IS_OBJECT(message))
                return ptd_error_set(err, -EBADMSG, "A message must be a JSON object");

        *ret = PTD_STEAL(message);
        return 1;
}

int ptd_queue_put(ptd_queue *queue, ptd_json *message) {
        const char *text;
        size_t size;
        int r;

        r = ptd_json_text(message, &text, &size);
        if (r < 0)
                return r;

        size++;
        if (size > queue->limit_bytes - held_bytes(queue))
                return -ENOBUFS;

        r = make_room(queue, size);
        if (r < 0)
                return r;

        memcpy(queue->data + queue->end, text, size);
        queue->end += size;
        return 0;
}

int ptd_queue_send(ptd_queue *queue, int fd) {
        while (!ptd_queue_is_empty(queue)) {
                ssize_t n = send(fd, queue->data + queue->start, held_bytes(queue), MSG_NOSIGNAL);

                if (n >= 0)
                        consume(queue, n);
                else if (errno != EINTR)
                        return ptd_errno();
        }
        return 0;
}

int ptd_socket_address(const char *path, struct sockaddr_un *ret) {
        size_t length = strlen(path);

        /* An empty path would name an abstract socket, which has no permissions. */
        if (length == 0)
                return -ENOENT;
        if (length >= sizeof(ret->sun_path))
                return -ENAMETOOLONG;

        *ret = (struct sockaddr_un){ .sun_family = AF_UNIX };
        memcpy(ret->sun_path, path, length + 1);
        return 0;
}
