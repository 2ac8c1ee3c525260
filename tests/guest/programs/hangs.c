/* hangs HOW: stops making progress, in threads that have names, and then makes the file "ready".
 *
 *   two     debit holds one lock and waits for the other; credit does the opposite. 500 workers are idle.
 *   self    a thread takes a lock twice
 *   join    the holder of a lock joins a thread that waits for it
 *   queue   threads wait for a lock whose holder sleeps, which is no deadlock */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#define STEP __attribute__((noinline, noclone))

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

STEP static void *debit(void *unused) {
        pthread_mutex_lock(&left);
        pthread_barrier_wait(&both);
        pthread_mutex_lock(&right);
        return unused;
}

STEP static void *credit(void *unused) {
        pthread_mutex_lock(&right);
        pthread_barrier_wait(&both);
        pthread_mutex_lock(&left);
        return unused;
}

STEP static void *relock(void *unused) {
        pthread_mutex_lock(&left);
        pthread_mutex_lock(&left);
        return unused;
}

STEP static void *queue_up(void *unused) {
        pthread_mutex_lock(&left);
        return unused;
}

STEP static void *idle(void *unused) {
        pause();
        return unused;
}

static pthread_t start(void *(*function)(void *), const char *name) {
        pthread_attr_t attributes;
        pthread_t thread;

        pthread_attr_init(&attributes);
        pthread_attr_setstacksize(&attributes, 65536);
        pthread_create(&thread, &attributes, function, NULL);
        pthread_setname_np(thread, name);
        return thread;
}

static void say_ready(void) {
        close(open("ready", O_WRONLY | O_CREAT, 0600));
}

int main(int argc, char **argv) {
        const char *how = argc > 1 ? argv[1] : "two";

        pthread_barrier_init(&both, NULL, 2);
        if (strcmp(how, "two") == 0) {
                start(debit, "debit");
                start(credit, "credit");
                for (int i = 0; i < 500; i++)
                        start(idle, "worker");
        } else if (strcmp(how, "self") == 0) {
                start(relock, "relock");
        } else if (strcmp(how, "join") == 0) {
                pthread_mutex_lock(&left);
                say_ready();
                pthread_join(start(queue_up, "queued"), NULL);
        } else {
                pthread_mutex_lock(&left);
                start(queue_up, "queued");
        }
        say_ready();
        pause();
}
