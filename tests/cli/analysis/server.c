/* A toy service. One of its requests is slow; given an argument, it goes on to one that crashes it. */
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "probe.h"

typedef struct request {
        const char *path;
        unsigned user;
} request;

typedef struct route {
        const char *path;
        int (*handler)(const request *r);
} route;

static unsigned cached_users = 8;

KEEP static int load_user(unsigned user) {
        nanosleep(&(struct timespec){ .tv_nsec = 2000000 }, NULL);
        return (int) user;
}

KEEP static int find_user(unsigned user) {
        if (user >= cached_users) /* cache miss */
                user = load_user(user);
        return (int) user + 1;
}

KEEP static int render(int user) {
        for (int i = 0; i < 100; i++)
                sink = user + i;
        return 200;
}

KEEP static int show_profile(const request *r) {
        int user = find_user(r->user);

        return render(user);
}

static const route routes[] = { { "/profile", show_profile }, { "/export", NULL } };

KEEP static const route *find_route(const char *path) {
        const route *found = routes;

        while (strcmp(found->path, path) != 0)
                found++;
        return found;
}

KEEP static void log_status(int status) {
        sink = status;
}

KEEP static void handle_request(const request *r) {
        const route *found = find_route(r->path);
        int status = found->handler(r);

        log_status(status);
}

KEEP static void *flush_logs(void *unused) {
        sleep(60);
        return unused;
}

KEEP static void serve(int crash) {
        static const unsigned users[] = { 1, 5, 2, 7, 3, 11, 4, 6, 0 };

        for (size_t i = 0; i < sizeof(users) / sizeof(*users); i++)
                handle_request(&(request){ "/profile", users[i] });
        if (crash)
                handle_request(&(request){ "/export", 1 });
}

int main(int argc, __attribute__((unused)) char **argv) {
        pthread_t flusher;

        pthread_create(&flusher, NULL, flush_logs, NULL);
        serve(argc > 1);
        _exit(0);
}
