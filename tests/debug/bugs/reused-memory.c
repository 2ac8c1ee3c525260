/* A timer outlives its connection, whose memory has become a message by the time that it fires. */
#include <stdlib.h>
#include <string.h>

#include "apart.h"

struct connection {
        long descriptor, retries;
        void (*on_timeout)(struct connection *);
};

struct timer {
        long due;
        struct connection *connection;
};

static struct timer timers[4];
char *outbox;

APART static void retry(struct connection *connection) {
        connection->retries++;
}

APART static struct connection *connect_to(long descriptor) {
        struct connection *connection = malloc(sizeof(*connection));

        *connection = (struct connection){ descriptor, 0, retry };
        timers[descriptor] = (struct timer){ 30, connection };
        return connection;
}

APART static void hang_up(struct connection *connection) {
        free(connection); /* fault */
}

APART static void queue(const char *text) {
        outbox = strdup(text);
}

APART static void run_timers(long now) {
        for (int i = 0; i < 4; i++)
                if (timers[i].connection && timers[i].due <= now)
                        timers[i].connection->on_timeout(timers[i].connection);
}

int main(void) {
        struct connection *connection = connect_to(2);

        run_timers(10);
        hang_up(connection);
        queue("421 closing connection");
        run_timers(40);
        return 0;
}
