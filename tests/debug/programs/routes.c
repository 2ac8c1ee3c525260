/* routes [handled]: a second thread ends a list too early, and the first then follows it. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct route {
        int weight;
        struct route *next;
} route;

static route second = { 20, NULL }, first = { 10, &second };
static volatile int epoch, reports;
static int wake[2], done[2];

__attribute__((noinline)) static void expire(route *old) {
        old->next = NULL; /* fault */
        epoch = 2;
}

static void *housekeep(void *unused) {
        char byte;

        while (read(wake[0], &byte, 1) == 1) {
                expire(&first);
                if (write(done[1], &byte, 1) < 0)
                        break;
        }
        return unused;
}

__attribute__((noinline)) static int weigh(const route *route, int bonus) {
        return route->next->weight + bonus; /* crash */
}

static void report(int signal_number) {
        reports = epoch = 99;
        signal(signal_number, SIG_DFL);
        abort();
}

int main(int argc, char **argv) {
        pthread_t thread;
        char byte = 0;
        int sum;

        epoch = 1;
        if (argc > 1 && argv[1])
                signal(SIGSEGV, report);
        if (pipe(wake) < 0 || pipe(done) < 0 || pthread_create(&thread, NULL, housekeep, NULL) != 0)
                return 1;
        sum = weigh(&first, 3);
        if (write(wake[1], &byte, 1) < 0 || read(done[0], &byte, 1) < 0)
                return 1;
        for (volatile int i = 0; i < 1500; i++)
                ;
        return weigh(&first, sum);
}
