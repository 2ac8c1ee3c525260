/* A session is closed and freed, but the cache of the last one that was used still points to it. */
#include <stdlib.h>

#include "apart.h"

struct peer {
        long bytes;
};

struct session {
        long id;
        struct peer *peer;
        struct session *next;
};

static struct peer peers[4];
static struct session *sessions, *last_used;

APART static void open_session(long id) {
        struct session *session = malloc(sizeof(*session));

        *session = (struct session){ id, &peers[id % 4], sessions };
        sessions = last_used = session;
}

APART static void close_newest(void) {
        struct session *session = sessions;

        sessions = session->next;
        free(session); /* fault */
}

APART static void account(long bytes) {
        last_used->peer->bytes += bytes;
}

int main(void) {
        for (long id = 1; id < 4; id++) {
                open_session(id);
                account(100 * id);
        }
        close_newest();
        account(7);
        return (int) peers[1].bytes;
}
