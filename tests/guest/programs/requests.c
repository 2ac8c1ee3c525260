/* requests CAUSE [THREADS]: a threaded server under load, in which one request in 10,000 is slow.
 *
 *   lock      another thread holds the cache's lock while it reloads the configuration
 *   disk      the request writes to the disk
 *   branch    the request rebuilds an index
 *   throttle  the request computes for a while, which is slow only where the cgroup has a CPU limit
 *   kernel    the request has the kernel compute
 *   faults    the request touches fresh memory
 *   script    it runs a script, in the interpreter that runs the server too
 *   hang      the request never returns
 *   none      no request is slow
 *
 * Until a file "go" exists it serves only now and then, and none of those requests counts.
 * $SLOW_EVERY stands in for the 10,000. With $ONCE it stops before the
 * second slow request. */
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define SLOW_MS 600
#define BLOCK_BYTES (16 << 20)
#define STEP __attribute__((noinline, noclone))

static const char *cause;
static long slow_every, end;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t reload, reloading;
static atomic_long n_requests;
static atomic_bool loaded;
static volatile long work;
static char *block;

static long now_ms(clockid_t clock) {
        struct timespec now;

        clock_gettime(clock, &now);
        return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

STEP static void read_settings(void) {
        usleep(SLOW_MS * 1000);
        work++;
}

STEP static void reload_config(void) {
        pthread_mutex_lock(&cache_lock);
        sem_post(&reloading);
        read_settings();
        pthread_mutex_unlock(&cache_lock);
}

static void *administer(void *unused) {
        while (sem_wait(&reload) == 0)
                reload_config();
        return unused;
}

STEP static void cache_get(void) {
        pthread_mutex_lock(&cache_lock);
        work++;
        pthread_mutex_unlock(&cache_lock);
}

STEP static void save_order(void) {
        long until_ms = now_ms(CLOCK_MONOTONIC) + SLOW_MS;
        int fd = open("orders", O_WRONLY | O_CREAT | O_DIRECT | O_SYNC, 0600);

        while (now_ms(CLOCK_MONOTONIC) < until_ms)
                if (pwrite(fd, block, BLOCK_BYTES, 0) < 0)
                        abort();
        close(fd);
}

static inline __attribute__((always_inline)) void compute(long cpu_ms) {
        long until_ms = now_ms(CLOCK_THREAD_CPUTIME_ID) + cpu_ms;

        while (now_ms(CLOCK_THREAD_CPUTIME_ID) < until_ms)
                for (int i = 0; i < 100000; i++)
                        work++;
}

STEP static void rebuild_index(void) {
        compute(SLOW_MS);
}

STEP static void render_page(void) {
        compute(SLOW_MS / 10);
}

STEP static void make_keys(void) {
        long until_ms = now_ms(CLOCK_THREAD_CPUTIME_ID) + SLOW_MS;

        while (now_ms(CLOCK_THREAD_CPUTIME_ID) < until_ms)
                work += getrandom(block, BLOCK_BYTES, 0);
}

STEP static void load_table(void) {
        long until_ms = now_ms(CLOCK_THREAD_CPUTIME_ID) + SLOW_MS;

        while (now_ms(CLOCK_THREAD_CPUTIME_ID) < until_ms) {
                madvise(block, BLOCK_BYTES, MADV_DONTNEED);
                for (long i = 0; i < BLOCK_BYTES; i += 4096)
                        ((volatile char *) block)[i] = 1;
        }
}

STEP static void interpret(void (*script)(void)) {
        script();
        work++;
}

STEP static void call_partner(void) {
        pause();
        work++;
}

STEP static void handle_request(bool slow) {
        for (int i = 0; i < 50; i++)
                work++;
        if (slow && strcmp(cause, "lock") == 0) {
                sem_post(&reload);
                sem_wait(&reloading);
        }
        cache_get();
        if (!slow)
                return;
        if (strcmp(cause, "disk") == 0)
                save_order();
        else if (strcmp(cause, "branch") == 0)
                rebuild_index();
        else if (strcmp(cause, "throttle") == 0)
                render_page();
        else if (strcmp(cause, "kernel") == 0)
                make_keys();
        else if (strcmp(cause, "faults") == 0)
                load_table();
        else if (strcmp(cause, "script") == 0)
                interpret(rebuild_index);
        else if (strcmp(cause, "hang") == 0)
                call_partner();
}

/* Inlined, it has the compiler copy the loop, and handle_request() would return to two places. */
STEP static long next_request(void) {
        return loaded ? ++n_requests : 0;
}

static void *serve(void *unused) {
        for (long n; (n = next_request()) < end;) {
                handle_request(n > 0 && n % slow_every == 0);
                /* Four threads then make at most 16,000 calls in a second, which is not too hot to time. */
                if (n % 16 == 0)
                        usleep(loaded ? 4000 : 100000);
        }
        pause();
        return unused;
}

STEP static void serve_here(void) {
        serve(NULL);
        work++;
}

static void *serve_by_script(void *unused) {
        interpret(serve_here);
        return unused;
}

int main(int argc, char **argv) {
        long n_threads = argc > 2 ? strtol(argv[2], NULL, 10) : 4;
        pthread_t thread;

        cause = argc > 1 ? argv[1] : "none";
        slow_every = strtol(getenv("SLOW_EVERY") ?: "10000", NULL, 10);
        end = getenv("ONCE") ? 2 * slow_every : LONG_MAX;
        block = aligned_alloc(4096, BLOCK_BYTES);
        sem_init(&reload, 0, 0);
        sem_init(&reloading, 0, 0);
        for (long i = 0; i < n_threads; i++)
                pthread_create(&thread, NULL, strcmp(cause, "script") == 0 ? serve_by_script : serve, NULL);
        while (access("go", F_OK) < 0)
                usleep(50000);
        loaded = true;
        administer(NULL);
}
