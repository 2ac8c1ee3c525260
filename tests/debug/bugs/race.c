/* One thread checks the configuration and then uses it, while another drops it in between. */
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

#include "apart.h"

struct config {
        long limit;
};

static struct config first = { 64 };
struct server {
        long served;
        struct config *config;
} server = { 0, &first };
static int wake[2], done[2];

APART static void *reload(void *unused) {
        char byte;

        if (read(wake[0], &byte, 1) == 1)
                server.config = NULL; /* fault */
        if (write(done[1], &byte, 1) == 1)
                pause();
        return unused;
}

/* The pipes stand for a system call at the worst moment. */
APART static long admit(struct server *s) {
        char byte = 0;

        if (!s->config || write(wake[1], &byte, 1) < 0 || read(done[0], &byte, 1) < 0)
                return 0;
        return s->served < s->config->limit;
}

int main(void) {
        pthread_t thread;

        if (pipe(wake) < 0 || pipe(done) < 0 || pthread_create(&thread, NULL, reload, NULL) != 0)
                return 1;
        return (int) admit(&server);
}
