/* relay ROUNDS: once "gate" exists, serves until the ring has wrapped and then faults. Its crash handler
 * makes so many calls. One more thread is busy meanwhile, and one sleeps. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define REQUESTS 100000

static volatile long work, *volatile quota;
static long handler_rounds;

KEEP static void step(void) {
        work++;
}

/* An indirect call takes more of the ring. */
static void (*volatile next_step)(void) = step;

KEEP static long read_quota(void) {
        return *quota;
}

KEEP static void refuse(void) {
        work += read_quota();
}

KEEP static void serve(void) {
        for (long i = 0; i < REQUESTS; i++)
                next_step();
        refuse();
}

static void report(int number) {
        for (long i = 0; i < handler_rounds; i++)
                next_step();
        signal(number, SIG_DFL);
        raise(number);
}

KEEP static void churn(void) {
        for (int i = 0; i < 100; i++)
                work++;
        usleep(work % 2000);
}

static void *stay_busy(void *unused) {
        while (!unused)
                churn();
        return unused;
}

static void *nap(void *unused) {
        close(creat("ready", 0644));
        pause();
        return unused;
}

int main(int argc, char **argv) {
        pthread_t thread;

        handler_rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
        signal(SIGSEGV, report);
        pthread_create(&thread, NULL, stay_busy, NULL);
        pthread_create(&thread, NULL, nap, NULL);
        while (access("gate", F_OK) < 0)
                usleep(20000);
        serve();
        return 0;
}
